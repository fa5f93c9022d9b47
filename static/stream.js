// One stream for all of the board's tabs, since a browser allows a site only six connections. The tab that holds
// the lock listens, hidden or not, and passes each update on. When that tab closes, the next takes over.
// A phone freezes its hidden tabs, so a visible tab that hears nothing takes the lock by force.

const RETRY_MS = 1000;
const SILENCE_MS = 35_000;
const PROBE_MS = 2000;
const HELLO_MS = 2000;
const RELAY_SILENCE_MS = 15_000; // the board sends an update at least every ten seconds

/** `onUpdate` gets each update, or `{down: true, signedOut}`. Its second argument is true in exactly one tab. */
export function listen(onUpdate) {
  // A page restored from the browser's back cache has lost its lock and its stream.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  if (!navigator.locks) return listenWhileVisible(onUpdate);
  const channel = new BroadcastChannel("board");
  let latest = null;
  let close = null;
  let queued, timer;

  function requestLock(steal) {
    queued?.abort();
    queued = new AbortController();
    const hold = () => {
      close = connect((update) => {
        latest = update;
        channel.postMessage(update);
        onUpdate(update, true);
      });
      return new Promise(() => {});
    };
    const { signal } = queued;
    navigator.locks.request("board stream", steal ? { steal } : { signal }, hold).catch(() => {
      if (signal.aborted) return;
      // Another tab has taken the lock.
      close?.();
      close = latest = null;
      requestLock(false);
      expectUpdateIn(RELAY_SILENCE_MS);
    });
  }

  function expectUpdateIn(delay) {
    clearTimeout(timer);
    timer = setTimeout(() => close || document.hidden || requestLock(true), delay);
  }

  function sayHello() {
    if (close) return;
    channel.postMessage("hello");
    expectUpdateIn(HELLO_MS);
  }

  channel.onmessage = ({ data }) => {
    if (data === "hello") return latest && channel.postMessage({ ...latest, changed: null, now: undefined });
    expectUpdateIn(RELAY_SILENCE_MS);
    onUpdate(data, false);
  };
  document.addEventListener("visibilitychange", () => document.hidden || sayHello());
  sayHello();
  requestLock(false);
}

/** Over plain HTTP beyond localhost, browsers offer neither locks nor notifications, so a hidden tab need not listen. */
function listenWhileVisible(onUpdate) {
  let close = null;
  const update = () => {
    close?.();
    close = document.hidden ? null : connect((update) => onUpdate(update, false));
  };
  document.addEventListener("visibilitychange", update);
  update();
}

/** An EventSource does not tell why it failed, so this makes the same request and reads only its status. */
async function isSignedOut() {
  const reply = await fetch("/ui/stream", { signal: AbortSignal.timeout(PROBE_MS) }).catch(() => null);
  reply?.body?.cancel();
  return reply?.status === 401;
}

function connect(onUpdate) {
  let source, timer;
  let updates = 0;
  const reportDown = async () => {
    const before = updates;
    const signedOut = await isSignedOut();
    if (updates === before) onUpdate({ down: true, signedOut });
  };
  const close = () => {
    clearTimeout(timer);
    source?.close();
  };
  const reopenIn = (delay) => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (source.readyState !== EventSource.CLOSED) reportDown();
      open();
    }, delay);
  };
  function open() {
    close();
    source = new EventSource("/ui/stream");
    reopenIn(SILENCE_MS);
    source.addEventListener("update", ({ data }) => {
      reopenIn(SILENCE_MS);
      updates++;
      onUpdate(JSON.parse(data));
    });
    source.onerror = () => {
      reportDown();
      // The browser retries a broken connection by itself, but gives up on a refusal.
      if (source.readyState === EventSource.CLOSED) reopenIn(RETRY_MS);
    };
  }
  open();
  return close;
}
