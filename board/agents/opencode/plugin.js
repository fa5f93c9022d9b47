// Tells the agent activity board what OpenCode does. It only listens, and changes nothing.

const MOST_CHARS = 16_000;
const MOST_SESSIONS = 200;
const MOST_HELD_MILLISECONDS = 1000;
const sessions = new Map();

// The terminal UI loads plugins in a worker, and every other command in its main thread.
const program = /worker\.[jt]s$/.test(process.argv[1] ?? "")
  ? "terminal"
  : process.argv.slice(2).find((word) => ["run", "acp", "serve", "web", "github"].includes(word));

function sessionOf(id) {
  const session = sessions.get(id) ?? { id, info: {}, parts: new Map(), asked: new Map() };
  sessions.delete(id);
  sessions.set(id, session);
  if (sessions.size > MOST_SESSIONS) sessions.delete(sessions.keys().next().value);
  return session;
}

function pick(record, names) {
  return Object.fromEntries(names.map((name) => [name, record?.[name]]));
}

// A test runner's summary is at the end of its output, so both ends of a long text are kept.
function shortened(_, value) {
  const isLong = typeof value === "string" && value.length > MOST_CHARS;
  return isLong ? `${value.slice(0, MOST_CHARS / 2)}\n[…]\n${value.slice(-MOST_CHARS / 2)}` : value;
}

function send(session, name, details) {
  const { id, info, directory } = session;
  const payload = { hook_event_name: name, session_id: id, cwd: directory, program, session: info, ...details };
  sendToBoard(JSON.parse(JSON.stringify(payload, shortened)), directory);
}

function slimMessage(message) {
  const names = ["id", "role", "time", "model", "modelID", "finish", "tokens", "cost"];
  const error = message.error && { name: message.error.name, data: pick(message.error.data, ["message"]) };
  return { ...pick(message, names), summary: message.summary === true, error };
}

function slimPart(part) {
  const names = ["id", "type", "text", "time", "synthetic", "ignored", "tool", "filename", "mime", "command", "prompt"];
  const state = part.state && {
    ...pick(part.state, ["status", "input", "output", "error", "time"]),
    metadata: pick(part.state.metadata, ["exit", "diff", "sessionId", "interrupted"]),
  };
  return { ...pick(part, names), state, metadata: pick(part.metadata, ["providerExecuted"]) };
}

function onSession(session, info, isNew) {
  const isRenamed = session.info.title !== undefined && session.info.title !== info.title;
  session.info = pick(info, ["parentID", "directory", "title", "version", "permission", "time"]);
  session.directory = info.directory;
  if (isNew) {
    // Other plugins can make sessions inside the terminal UI too, but only the UI names a model at once.
    const isTyped = program === "terminal" && (info.model || / \(fork #\d+\)$/.test(info.title));
    session.openedBy = isTyped ? "terminal" : ["run", "acp", "github"].includes(program) ? "headless" : "";
    session.isNew = true;
  } else if (isRenamed) send(session, "title");
}

function onMessage(session, info) {
  const isCopyForAFork = info.time.created < session.info.time?.created;
  if (info.role !== "assistant" || isCopyForAFork || info.time.created < session.message?.time.created) return;
  if (info.id !== session.message?.id) session.parts.clear();
  session.message = slimMessage(info);
  if (info.time.completed) send(session, "step", { message: session.message });
}

function onPart(session, part) {
  if (part.messageID !== session.message?.id) return;
  const before = session.parts.get(part.id);
  // An idle session is judged by the kinds of its last parts and their errors, so no more than that is kept.
  const state = pick(part.state, ["status", "error"]);
  const running = state.status === "running" ? slimPart(part) : undefined;
  const metadata = pick(part.metadata, ["providerExecuted"]);
  session.parts.set(part.id, { ...pick(part, ["type", "callID"]), state, metadata, running });
  const isNews =
    part.type === "tool"
      ? state.status !== "pending" && (state.status !== before?.state.status || part.tool === "task")
      : part.text && part.time?.end;
  if (isNews) send(session, "step", { message: { ...session.message, tokens: {} }, parts: [slimPart(part)] });
  sendRequests(session);
}

// A permission request can come just before its call is running, and is held for a moment so that it can name the call.
function sendRequests(session, isOverdue) {
  for (const request of session.asked.values()) {
    const part = [...session.parts.values()].findLast(({ callID }) => callID && callID === request.tool?.callID);
    if (request.tool && !part?.running && !isOverdue) continue;
    session.asked.delete(request.id);
    const call = part?.running ? { message: session.message, parts: [part.running] } : {};
    send(session, "permission", { request: pick(request, ["id", "permission"]), ...call });
  }
}

function onEvent({ type, properties }) {
  const { info, part } = properties;
  const id = properties.sessionID ?? part?.sessionID ?? info?.sessionID ?? (type.startsWith("session.") && info?.id);
  if (!id || type === "message.part.delta") return;
  const session = sessionOf(id);
  if (type === "session.created" || type === "session.updated") onSession(session, info, type === "session.created");
  else if (type === "message.updated") onMessage(session, info);
  else if (type === "message.part.updated") onPart(session, part);
  else if (type === "session.error") session.error = slimMessage(properties).error;
  else if (type === "session.status" && properties.status.type === "retry") {
    send(session, "retry", { reason: properties.status.message });
  } else if (type === "permission.asked") {
    session.asked.set(properties.id, properties);
    sendRequests(session);
    setTimeout(quietly(() => sendRequests(session, true)), MOST_HELD_MILLISECONDS).unref?.();
  } else if (type === "permission.replied" && !session.asked.delete(properties.requestID)) {
    send(session, "answer", { request_id: properties.requestID });
  } else if (type === "session.idle") {
    const parts = [...session.parts.values()].map((each) => pick(each, ["type", "state", "metadata"]));
    send(session, "idle", { message: session.message, parts, error: session.error });
    session.error = undefined;
  }
}

function onPrompt(sessionId, { message, parts }, directory) {
  const session = sessionOf(sessionId);
  session.directory ??= directory;
  session.error = undefined;
  if (session.message?.time.completed) session.message = undefined;
  const own = parts.filter((part) => !part.synthetic).map(slimPart);
  const opening = { is_new: session.isNew, opened_by: session.openedBy };
  send(session, "prompt", { message: slimMessage(message), parts: own, ...opening });
  session.isNew = false;
}

function quietly(handler) {
  return async (...values) => {
    try {
      handler(...values);
    } catch {
      // OpenCode must work on, even if a later release has changed its events.
    }
  };
}

export const AgentBoard = async ({ directory }) => ({
  event: quietly(({ event }) => onEvent(event)),
  "chat.message": quietly((input, output) => onPrompt(input.sessionID, output, directory)),
});
