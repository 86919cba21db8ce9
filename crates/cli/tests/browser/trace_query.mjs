// Loads a trace into the trace processor of Perfetto's web application, and prints the text cells of a query's answer.
// Usage: node trace_query.mjs FOLDER_OF_THE_APPLICATION TRACE SQL
import { readFileSync } from "node:fs";
import { argv, stdout } from "node:process";
import { setTimeout as pause } from "node:timers/promises";
import { runInNewContext } from "node:vm";

const [folder, trace, sql] = argv.slice(2);

// The numbers of trace_processor.proto.
const METHOD = { append: 1, finalize: 2, query: 3 };
const RPC = { sequence: 1, method: 2, data: 101, query: 103, appended: 201, answer: 203 };
const [MESSAGE, SQL, ERROR, BATCH, TEXT_CELLS] = [1, 1, 2, 3, 5];

const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)]);
const numberField = (id, value) => Buffer.from([...varint(id << 3), ...varint(value)]);
const bytesField = (id, bytes) =>
  Buffer.concat([Buffer.from([...varint((id << 3) | 2), ...varint(bytes.length)]), bytes]);

/** The values of one of a message's fields that have a length. */
function fields(message, wanted) {
  let at = 0;
  const readVarint = () => {
    const byte = message[at++];
    return byte < 128 ? byte : byte - 128 + 128 * readVarint();
  };
  const values = [];
  while (at < message.length) {
    const [key, value] = [readVarint(), readVarint()];
    if ((key & 7) === 2) {
      if (key >> 3 === wanted) values.push(message.subarray(at, at + value));
      at += value;
    }
  }
  return values;
}

/** Runs the engine as the worker that it expects to be, and gives a function that makes one call to it. */
async function startEngine() {
  const worker = { location: { href: "http://localhost/" } };
  class XMLHttpRequest {
    open(_method, name) {
      this.response = readFileSync(`${folder}/${name}`);
    }
    send() {}
  }
  const scope = { self: worker, WorkerGlobalScope: class {}, XMLHttpRequest, console, crypto, performance };
  runInNewContext(readFileSync(`${folder}/engine_bundle.js`, "utf8"), { ...scope, TextDecoder, URL, Uint8Array });
  await pause(0);
  const replies = [];
  const port = { postMessage: (bytes) => replies.push(bytes) };
  worker.onmessage({ data: port });
  let sequence = 0;
  return (method, ...rest) => {
    const call = Buffer.concat([numberField(RPC.sequence, sequence++), numberField(RPC.method, method), ...rest]);
    port.onmessage({ data: bytesField(MESSAGE, call) });
    return fields(Buffer.concat(replies.splice(0)), MESSAGE);
  };
}

function results(replies, field) {
  const all = replies.flatMap((reply) => fields(reply, field));
  const error = all.flatMap((result) => fields(result, ERROR)).join("");
  if (error) throw new Error(error);
  return all;
}

const call = await startEngine();
results(call(METHOD.append, bytesField(RPC.data, readFileSync(trace))), RPC.appended);
call(METHOD.finalize);
const replies = call(METHOD.query, bytesField(RPC.query, bytesField(SQL, Buffer.from(sql))));
for (const result of results(replies, RPC.answer)) {
  for (const cells of fields(result, BATCH).flatMap((batch) => fields(batch, TEXT_CELLS))) {
    stdout.write(cells.toString().replaceAll("\0", "\n"));
  }
}
