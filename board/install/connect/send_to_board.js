import { spawn as spawnBoardRelay } from "node:child_process";

let boardRelay, boardRelayTimer;
let lastBoardTime = 0;

// Hands a payload to the board's hook, which posts or spools it. This never waits, throws or prints.
// Keep payloads small: if the agent exits at once, only what fits into the pipe (about 200 KB) still arrives.
function sendToBoard(payload, folder) {
  try {
    // The time also identifies the delivery, so no two may be equal.
    const now = Date.now() * 1000;
    lastBoardTime = now <= lastBoardTime && lastBoardTime - now < 1e6 ? lastBoardTime + 1 : now;
    const line = `${lastBoardTime} ${Buffer.from(folder ?? process.cwd()).toString("hex")} ${JSON.stringify(payload)}\n`;
    boardRelay ??= startBoardRelay();
    clearTimeout(boardRelayTimer);
    boardRelayTimer = setTimeout(endBoardRelay, 10_000);
    boardRelayTimer.unref?.();
    boardRelay.stdin.write(line);
  } catch {
    // The agent must work on, whatever has become of the hook.
  }
}

function startBoardRelay() {
  const relay = spawnBoardRelay(boardRelayCommand[0], boardRelayCommand.slice(1), {
    cwd: "/",
    detached: true,
    env: { ...process.env, BOARD_HOOK_PARENT: String(process.pid) },
    stdio: ["pipe", "ignore", "ignore"],
    windowsHide: true,
  });
  const forget = () => {
    if (boardRelay === relay) boardRelay = undefined;
  };
  relay.on("error", forget).on("exit", forget);
  relay.stdin.on("error", forget);
  relay.unref();
  relay.stdin.unref?.();
  return relay;
}

// An idle agent keeps no extra process, and its next relay is the hook as it is installed then.
function endBoardRelay() {
  boardRelay?.stdin.end();
  boardRelay = undefined;
}
