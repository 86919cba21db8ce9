"""Decodes OTLP profiles with their official definitions, and checks the rules of their dictionary.

receiver.py decode FILE      prints a ProfilesData message as folded stacks
receiver.py serve ANSWER...  listens on loopback, and writes its port to `port`. It gives these answers and then 200,
                             and lists each request in `requests`. Taken OTLP is added to `taken.folded`, and
                             taken pprof becomes `taken.N.pb.gz`. An answer is a status, `partial`, or `hang`.
"""

import gzip
import http.server
import itertools
import os
import sys
import threading

from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service
from opentelemetry.proto.profiles.v1development import profiles_pb2 as profiles


def parse(kind, body):
    message = kind.FromString(body)
    known = kind.FromString(body)
    known.DiscardUnknownFields()
    assert known.ByteSize() == message.ByteSize(), "it has fields that the definitions lack"
    for field in message.dictionary.DESCRIPTOR.fields:
        table = getattr(message.dictionary, field.name)
        entries = [entry.encode() if isinstance(entry, str) else entry.SerializeToString() for entry in table]
        assert entries[0] == b"", f"{field.name} does not start with an empty entry"
        assert len(set(entries)) == len(entries), f"{field.name} has an entry twice"
    return message


def value_of(any_value):
    return getattr(any_value, any_value.WhichOneof("value"))


def folded(message):
    """Each line is `attributes;type/unit;root;...;leaf WEIGHT`, where a frame is `name@frame type`."""
    tables = message.dictionary
    text = tables.string_table

    def attributes(indices):
        entries = (tables.attribute_table[index] for index in indices)
        return {text[entry.key_strindex]: value_of(entry.value) for entry in entries}

    def frames(location):
        kind = attributes(location.attribute_indices).get("profile.frame.type", "")
        return [f"{text[tables.function_table[line.function_index].name_strindex]}@{kind}" for line in location.lines]

    for resource in message.resource_profiles:
        common = {entry.key: value_of(entry.value) for entry in resource.resource.attributes}
        for profile in resource.scope_profiles[0].profiles:
            assert profile.time_unix_nano > 0 and profile.duration_nano > 0
            kind = f"{text[profile.sample_type.type_strindex]}/{text[profile.sample_type.unit_strindex]}"
            for sample in profile.samples:
                pairs = (common | attributes(sample.attribute_indices)).items()
                labels = ",".join(f"{key}={value!r}" for key, value in pairs)
                locations = tables.stack_table[sample.stack_index].location_indices
                stack = [frame for index in locations for frame in frames(tables.location_table[index])]
                yield f"{labels};{kind};{';'.join(reversed(stack))} {sum(sample.values)}\n"


class Handler(http.server.BaseHTTPRequestHandler):
    answers = itertools.chain(sys.argv[2:], itertools.repeat("200"))
    serials = itertools.count()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer, reply = next(self.answers), b""
        with open("requests", "a") as out:
            print(answer, self.path, self.headers["Authorization"], file=out)
        if answer == "hang":
            threading.Event().wait()
        elif answer == "partial":
            partial = service.ExportProfilesPartialSuccess(rejected_profiles=1, error_message="too old")
            answer, reply = "200", service.ExportProfilesServiceResponse(partial_success=partial).SerializeToString()
        elif answer == "200":
            self.take(body)
        self.send_response(int(answer))
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def take(self, body):
        if self.path.startswith("/ingest"):
            with open(f"taken.{next(self.serials)}.pb.gz", "wb") as out:
                out.write(body)
            return
        assert (self.headers["Content-Type"], self.headers["Content-Encoding"]) == ("application/x-protobuf", "gzip")
        with open("taken.folded", "a") as out:
            out.writelines(folded(parse(service.ExportProfilesServiceRequest, gzip.decompress(body))))

    def log_message(self, *_):
        pass


if sys.argv[1] == "decode":
    with open(sys.argv[2], "rb") as source:
        sys.stdout.writelines(folded(parse(profiles.ProfilesData, source.read())))
else:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    with open("port.new", "w") as out:
        print(server.server_port, file=out)
    os.rename("port.new", "port")
    server.serve_forever()
