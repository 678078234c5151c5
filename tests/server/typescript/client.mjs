// Calls the tools through the TypeScript SDK, which throws on a result that does not fit its schema.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
let dialogs = 0;
client.setRequestHandler(ElicitRequestSchema, () => ({ action: ++dialogs === 1 ? "cancel" : "accept", content: {} }));
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const { tools } = await client.listTools();
const called = new Set();
async function call(name, input = {}) {
  const reply = await client.callTool({ name, arguments: input });
  if (reply.isError) throw new Error(`${name}: ${reply.content[0].text}`);
  called.add(name);
  return reply.structuredContent;
}

const { session_id } = await call("session_create", { transport: "local", workspace: "." });
await call("execute_command", { command: "false" });
await call("session_checkpoint", { session_id });
const { output_id } = await call("session_exec", { session_id, command: "seq 9000 | tee numbers" });
await call("output_read", { output_id, grep: "^77$" });
await call("session_terminal", { session_id, command: "echo hi" });
for (const name of ["session_checkpoints", "session_diff", "session_restore", "session_restore"]) {
  await call(name, { session_id });
}
await call("server_file_write", { path: "a", content: "one\n" });
await call("server_file_edit", { path: "a", old_string: "one", new_string: "two" });
const { change_id } = await call("server_file_edit", { path: "a", old_string: "two", new_string: "three" });
await call("change_list", { change_id });
await call("change_undo", { change_id });
await call("server_file_read", { path: "a" });
const { job_id } = await call("server_run", { command: "echo hi", background: true });
await call("server_job", { job_id, action: "wait" });
for (const name of ["server_job", "server_hosts", "session_list"]) await call(name);
await call("session_destroy", { session_id });
await client.close();
console.log(JSON.stringify({ tools: tools.length, called: called.size, dialogs, file: readFileSync("a", "utf8") }));
