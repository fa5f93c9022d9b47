// One stream for all of the board's tabs, since a browser allows a site only six connections. The tab that holds
// the lock listens, hidden or not, and passes on what it hears; when it closes, the next takes over.

const RETRY_MS = 1000;
const SILENCE_MS = 35_000;

/** `hear` gets each pulse, or `{down: true}`. Its second argument is true in exactly one tab. */
export function listen(hear) {
  // A page restored from the browser's back cache has lost its lock and its stream.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  if (!navigator.locks) return listenWhileVisible(hear);
  const channel = new BroadcastChannel("board");
  let latest = null;
  channel.onmessage = ({ data }) => {
    if (data !== "hello") hear(data, false);
    else if (latest) channel.postMessage({ ...latest, changed: null, now: undefined });
  };
  channel.postMessage("hello");
  navigator.locks.request("board stream", () => {
    connect((news) => {
      latest = news;
      channel.postMessage(news);
      hear(news, true);
    });
    return new Promise(() => {});
  });
}

/** Plain HTTP beyond localhost has no locks, and no notifications that a hidden tab could miss. */
function listenWhileVisible(hear) {
  let close = null;
  const update = () => {
    close?.();
    close = document.hidden ? null : connect((news) => hear(news, false));
  };
  document.addEventListener("visibilitychange", update);
  update();
}

function connect(hear) {
  let source, timer;
  const close = () => {
    clearTimeout(timer);
    source?.close();
  };
  const reopenIn = (delay) => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      hear({ down: true });
      open();
    }, delay);
  };
  function open() {
    close();
    source = new EventSource("/ui/stream");
    reopenIn(SILENCE_MS);
    source.addEventListener("pulse", ({ data }) => {
      reopenIn(SILENCE_MS);
      hear(JSON.parse(data));
    });
    source.onerror = () => {
      hear({ down: true });
      // The browser retries a broken connection by itself, but gives up on a refusal.
      if (source.readyState === EventSource.CLOSED) reopenIn(RETRY_MS);
    };
  }
  open();
  return close;
}
