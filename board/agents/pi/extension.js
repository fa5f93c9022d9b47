
// Pi's child processes inherit this variable, `<mode>:<session id>`. The board's hook reads the mode from it, and a
// subagent its parent. The inherited value is kept on globalThis, because /reload runs this file again.
const SESSION_VARIABLE = "BOARD_PI_SESSION";
const inherited = (globalThis[Symbol.for("agent-board.pi")] ??= { value: process.env[SESSION_VARIABLE] ?? "" }).value;

function textOf(content) {
  if (typeof content === "string") return content;
  return (content ?? []).map((part) => (part.type === "image" ? "[image]" : part.text)).filter(Boolean).join("\n");
}

function modeOf(ctx) {
  return ctx.mode ?? (!ctx.hasUI ? "print" : process.stdin.isTTY ? "tui" : "rpc"); // older releases have no ctx.mode
}

export default function (pi) {
  const extensionTexts = new Set();
  const runningCalls = new Set();
  let parent, subagent, lastReply, isDialogReported;

  function on(name, handler) {
    pi.on(name, (event, ctx) => {
      try {
        handler(event, ctx);
      } catch {
        // Pi would show the error to the user.
      }
    });
  }

  function send(name, ctx, fields) {
    if (parent && !subagent) return; // a subagent has no id until it has its task
    const session = { session_id: parent || ctx.sessionManager.getSessionId(), agent_id: subagent, cwd: ctx.cwd };
    const context = { model: lastReply?.model ?? ctx.model?.id, session_title: ctx.sessionManager.getSessionName?.() };
    sendToBoard({ hook_event_name: name, ...session, ...context, ...fields }, ctx.cwd);
  }

  function start(event, ctx) {
    const manager = ctx.sessionManager;
    // This is how Pi's subagent extension starts a subagent.
    parent = modeOf(ctx) === "json" && !manager.getSessionFile() ? inherited.slice(inherited.indexOf(":") + 1) : "";
    lastReply = undefined;
    process.env[SESSION_VARIABLE] = `${modeOf(ctx)}:${manager.getSessionId()}`;
    const header = manager.getHeader();
    const isOlderThanProcess = Date.parse(header?.timestamp) < Date.now() - process.uptime() * 1000;
    if (event.reason === "resume" || isOlderThanProcess) send("start", ctx, { source: "resume" });
    else if (event.reason !== "reload") send("start", ctx, { source: header?.parentSession ? "fork" : "startup" });
  }

  function prompt({ content, timestamp }, ctx) {
    const text = textOf(content);
    const isTask = Boolean(parent && !subagent);
    if (isTask) {
      subagent = `${timestamp}-${text.length}-${parent.slice(-12)}`;
      process.env[SESSION_VARIABLE] = `json:${subagent}`;
    }
    lastReply = undefined;
    send("prompt", ctx, { prompt: text, timestamp, is_task: isTask, from_extension: extensionTexts.delete(text) });
  }

  function reply({ content, model, usage, responseId, stopReason, errorMessage, timestamp }, ctx) {
    const parts = content.map(({ type, text, thinking, id, name, arguments: given }) => {
      return { type, text, thinking, id, name, arguments: given };
    });
    lastReply = { content: parts, model, usage, responseId, stopReason, errorMessage, timestamp };
    send("reply", ctx, { message: lastReply });
  }

  function result({ toolCallId, toolName, content, isError, durationMs, details, nestedCalls }, ctx) {
    const message = { toolCallId, toolName, content: textOf(content), isError, durationMs, nestedCalls };
    send("result", ctx, { message: { ...message, details: { patch: details?.patch } }, called_at: lastReply?.timestamp });
  }

  // The last reply, cut down to what shows how the turn ended.
  function ending() {
    if (!lastReply) return { stopReason: "pending" };
    const calls = lastReply.content.filter((part) => part.type === "toolCall");
    return { ...lastReply, content: calls.map(({ type }) => ({ type })) };
  }

  on("session_start", start);
  on("session_shutdown", (event, ctx) => event.reason !== "reload" && send("end", ctx, { message: ending() }));
  on("input", (event) => event.source === "extension" && extensionTexts.add(event.text));
  on("message_end", ({ message }, ctx) => ({ user: prompt, assistant: reply, toolResult: result })[message.role]?.(message, ctx));
  on("agent_settled", (event, ctx) => send("settled", ctx, { aborted: event.aborted, message: ending() }));
  on("session_compact", ({ compactionEntry: { timestamp, summary, usage } }, ctx) => {
    send("compaction", ctx, { entry: { timestamp, summary, usage } });
  });
  on("tool_execution_start", (event) => !event.parentToolCallId && runningCalls.add(event.toolCallId));
  on("tool_execution_end", (event) => runningCalls.delete(event.toolCallId));
  on("ui_prompt_start", (event, ctx) => {
    // A custom screen that the user opens between turns, such as a viewer, holds nothing up.
    isDialogReported = ctx.hasUI && !(event.kind === "custom" && ctx.isIdle());
    const call = [...runningCalls].at(-1);
    if (isDialogReported) send("dialog", ctx, { title: event.title, call, called_at: lastReply?.timestamp });
  });
  on("ui_prompt_end", (_, ctx) => isDialogReported && send("dialog_closed", ctx));
}
