// Chat pages on the official clients, for the Python tests to drive: one JSON command on each line.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const require = createRequire(`${process.argv[2]}/`);
const load = (name) => import(pathToFileURL(require.resolve(name)));
const pause = () => new Promise((done) => setTimeout(done, 3));
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

class VercelPage {
  constructor(ai, { url, id, headers, tools }) {
    Object.assign(this, { ai, url, id, headers, tools, asked: [], data: [], pending: 0, requests: 0 });
    this.open([]);
  }

  open(messages) {
    const { ai } = this;
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (at, message) => (state.messages = state.messages.with(at, structuredClone(message))),
      snapshot: (thing) => structuredClone(thing),
    };
    const tools = Object.fromEntries(this.tools.map((tool) => [tool.name, tool]));
    this.chat = new (class extends ai.AbstractChat {})({
      id: this.id,
      state,
      transport: new ai.DefaultChatTransport({
        api: "http://page",
        headers: this.headers,
        body: { tools },
        fetch: (address, options) => {
          if (++this.requests > 20) throw new Error("The page keeps sending by itself.");
          return fetch(address.replace("http://page", this.url), options);
        },
      }),
      sendAutomaticallyWhen: (chat) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
      onToolCall: ({ toolCall }) => void this.asked.push(toolCall),
      onData: (part) => this.data.push(structuredClone(part.data)),
      onFinish: () => this.pending--,
    });
  }

  get parts() {
    return this.chat.messages.filter((each) => each.role === "assistant").flatMap((each) => each.parts);
  }

  // A decision is sent by the client itself, a moment later.
  async sent(decide) {
    this.pending = 1;
    await decide();
    do await pause();
    while (this.pending > 0 || ["submitted", "streaming"].includes(this.chat.status));
  }

  send(text, files = []) {
    const parts = files.map(([mediaType, data]) => ({ type: "file", mediaType, url: `data:${mediaType};base64,${data}` }));
    return this.chat.sendMessage({ text, files: parts });
  }

  approve(approved, reason) {
    const { id } = this.parts.find((part) => part.state === "approval-requested").approval;
    return this.sent(() => this.chat.addToolApprovalResponse({ id, approved, reason: reason ?? undefined }));
  }

  give(output) {
    const { toolName, toolCallId } = this.asked.at(-1);
    return this.sent(() => this.chat.addToolOutput({ tool: toolName, toolCallId, output }));
  }

  answer = (value) => this.give(value);

  async answerAll(values) {
    const parts = this.parts.filter((part) => part.state === "input-available");
    await this.sent(async () => {
      for (const [at, { toolCallId }] of parts.entries()) await this.chat.addToolOutput({ tool: "ask", toolCallId, output: values[at] });
    });
  }

  edit = (text) => this.chat.sendMessage({ text, messageId: this.chat.messages.findLast((each) => each.role === "user").id });
  reconnect = () => this.chat.resumeStream();
  retry = () => this.chat.regenerate();
  resubmit = () => this.chat.sendMessage();
  leave = () => this.chat.stop();

  async reload() {
    const messages = await (await fetch(`${this.url}/${this.id}/messages`, { headers: this.headers })).json();
    this.open(messages.length ? await this.ai.validateUIMessages({ messages }) : []);
    await this.reconnect();
  }

  async state() {
    const texts = (type) => this.parts.filter((part) => part.type === type).map((part) => part.text);
    const waiting = this.parts.filter((part) => ["approval-requested", "input-available"].includes(part.state));
    const calls = this.parts.filter((part) => part.toolCallId && part.type !== "tool-ask");
    const result = (part) => (part.state === "output-denied" ? "denied" : (part.output ?? part.errorText ?? null));
    return {
      texts: texts("text"),
      reasoning: texts("reasoning"),
      calls: calls.map((part) => [part.type.slice("tool-".length), part.input, result(part)]),
      question: waiting.find((part) => part.type === "tool-ask")?.input.question ?? null,
      outputs: this.data,
      error: this.chat.error?.message ?? null,
      messages: this.chat.messages,
    };
  }
}

class AgUiPage {
  constructor(library, { url, id, headers, tools }) {
    Object.assign(this, { library, url, id, headers, tools, outputs: [], count: 0 });
    this.open();
  }

  open() {
    this.agent = new this.library.HttpAgent({ url: this.url, threadId: this.id, headers: this.headers });
  }

  async run(resume) {
    Object.assign(this, { error: null, outcome: null });
    this.agent.url = this.url;
    const subscriber = {
      onRunErrorEvent: ({ event }) => void (this.error = `${event.code}: ${event.message}`),
      onRunFinishedEvent: ({ event }) => void (this.outcome = event.outcome),
      onStateSnapshotEvent: ({ event }) => void this.outputs.push(event.snapshot.output),
      onCustomEvent: ({ event }) => void this.outputs.push(event.value),
    };
    const parameters = { tools: this.tools, resume, abortController: new AbortController() };
    await this.agent.runAgent(parameters, subscriber).catch((error) => (this.error = error.message));
  }

  send(text, files = []) {
    const parts = files.map(([mimeType, value]) => ({
      type: mimeType.startsWith("image/") ? "image" : "document",
      source: { type: "data", value, mimeType },
    }));
    const content = files.length ? [{ type: "text", text }, ...parts] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    const cancelled = this.outcome?.interrupts?.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
    return this.run(cancelled);
  }

  approve = (approved, reason) => this.answer({ approved, reason: reason ?? undefined });

  answer = (payload) => this.answerAll([payload]);

  answerAll(payloads) {
    this.resume = this.outcome.interrupts.map(({ id }, at) => ({ interruptId: id, status: "resolved", payload: payloads[at] }));
    return this.run(this.resume);
  }

  give(content) {
    this.agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId: this.outcome.pendingToolCallIds[0], content });
    return this.run();
  }

  reconnect = () => this.run(this.resume);
  retry = this.reconnect;
  resubmit = this.reconnect;
  leave = () => this.agent.abortRun();

  reload() {
    this.open();
    return this.run();
  }

  async state() {
    const { messages } = this.agent;
    const texts = (role) => messages.filter((each) => each.role === role && each.content).map((each) => each.content);
    const result = ({ id }) => messages.find((each) => each.toolCallId === id)?.content ?? null;
    return {
      texts: texts("assistant"),
      reasoning: texts("reasoning"),
      calls: messages
        .flatMap((each) => each.toolCalls ?? [])
        .map((call) => [call.function.name, JSON.parse(call.function.arguments), result(call)])
        .map(([name, args, given]) => [name, args, given?.includes("was not approved") ? "denied" : given]),
      question: this.outcome?.interrupts?.find((each) => !each.toolCallId)?.message ?? null,
      outputs: this.outputs,
      error: this.error ?? null,
      messages,
    };
  }
}

// The AG-UI client rejects a promise of its own when a socket is cut, besides the one that it returns.
process.on("unhandledRejection", () => {});

const pages = [];
const commands = {
  async open(client, options) {
    const library = await load(client === "ag-ui" ? "@ag-ui/client" : client);
    return pages.push(new (client === "ag-ui" ? AgUiPage : VercelPage)(library, options)) - 1;
  },
  begin: (page, method, args) => void (pages[page].work = Promise.resolve(pages[page][method](...args))),
  end: (page) => pages[page].work.then(() => null),
  move: (page, url) => void (pages[page].url = url),
  state: async (page) => ({ ...(await pages[page].state()), warnings: warnings.splice(0) }),
};
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: (await commands[name](...args)) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ failure: error.stack }));
  }
}
process.exit();
