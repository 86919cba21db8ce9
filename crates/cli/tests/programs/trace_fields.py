"""Fails unless Perfetto's protos know every field of a trace. Usage: trace_fields.py TRACE"""

import sys
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

data = Path(sys.argv[1]).read_bytes()
trace = Trace.FromString(data)
trace.DiscardUnknownFields()
assert trace.packet and trace.ByteSize() == len(data), f"{trace.ByteSize()} of {len(data)} bytes are known"
