// The browser's half of a visitor's tab: it keeps the workspace, writes the address, and orders
// clicks after edits. All that we assume of Streamlit's markup is in the selectors below, and
// tests/browser/test_workspace.py fails when one of them moves.

const STORE = "dpplan workspace";
const APP = "[data-testid=stApp]";
const BOX = ".stNumberInput input, .stTextInput input, .stTextArea textarea";
const DOWNLOAD = ".stDownloadButton button";
const PAGE_LINK = "a[href]:not([target=_blank])";
const BUTTON = `.stButton button, ${DOWNLOAD}`;
const STEPPER = ".stNumberInput button";
const REPEATABLE = "[class*=st-key-repeatable]";

// An address that we wrote only mirrors the workspace, so it is never read back as a link.
const MIRROR = { dpplan: true };
// How long an edit may go unanswered while the server says that it is idle.
const PATIENCE_MS = 2000;

const attribute = (name) => document.querySelector(APP)?.getAttribute(name);
const isRunning = () => attribute("data-test-script-state") !== "notRunning";
const isStale = (element) => element.closest("[data-stale=true]") !== null;
const pause = () => new Promise((resolve) => setTimeout(resolve, 25));

function stored() {
  try {
    return sessionStorage.getItem(STORE);
  } catch {
    return null; // the browser blocks storage, which store() reports
  }
}

function store(text) {
  try {
    sessionStorage.setItem(STORE, text);
    return true;
  } catch {
    return false;
  }
}

class Keeper {
  session = null; // the server's session that holds this tab's work
  run = null;
  edited = null; // the box with text that the server hasn't been sent
  sentAt = null; // when an edit was sent, until the server answers it

  constructor() {
    this.keepEditsOutOfHistory();
    this.wakeARestartedServer();
    this.watchBoxes();
    this.watchClicks();
  }

  update({ data, setTriggerValue }) {
    this.tell = setTriggerValue;
    if (data.session !== this.session && !data.restored) {
      const text = stored();
      if (text !== null || data.waits) {
        return this.tell("stored", { text, linkWasRead: history.state?.dpplan === true });
      }
    }
    if (data.run !== this.run) this.sentAt = null;
    [this.session, this.run] = [data.session, data.run];
    document.cookie = `${data.cookie}=1; path=/; SameSite=Lax`;
    const saved = store(data.workspace);
    if (saved !== data.saved) this.tell("saved", { saved });
    if (data.query !== null) {
      history.replaceState(MIRROR, "", location.pathname + (data.query && `?${data.query}`));
    }
  }

  // Streamlit adds an entry whenever it clears the query, as it does before a page switch.
  keepEditsOutOfHistory() {
    const push = history.pushState.bind(history);
    history.pushState = (state, title, address) => {
      if (new URL(address, location.href).pathname !== location.pathname) {
        push(history.state?.dpplan ? MIRROR : state, title, address);
      }
    };
  }

  // A restarted server knows none of the buttons on the screen until the page has run again.
  wakeARestartedServer() {
    const name = "data-test-connection-state";
    new MutationObserver(() => {
      if (attribute(name) !== "CONNECTED") return;
      this.sentAt = performance.now();
      this.tell("woken", true);
    }).observe(document.querySelector(APP), { attributeFilter: [name] });
  }

  watchBoxes() {
    const send = ({ target }) => {
      if (target !== this.edited) return;
      this.edited = null;
      this.sentAt = performance.now();
    };
    const sendOnEnter = (event) => {
      const sends = event.target.matches("input") || event.ctrlKey || event.metaKey;
      if (event.key === "Enter" && sends) send(event);
    };
    const note = ({ target }) => {
      if (target.matches(BOX)) this.edited = target;
    };
    document.addEventListener("input", note, true);
    document.addEventListener("focusout", send, true);
    document.addEventListener("keydown", sendOnEnter, true);
  }

  watchClicks() {
    const control = (event) => {
      const isPlain = event.isTrusted && !(event.button || event.ctrlKey || event.metaKey);
      return isPlain ? event.target.closest?.(`${BUTTON}, ${STEPPER}, ${PAGE_LINK}`) : null;
    };
    let pressed = null;
    // A box sends its text when it loses the focus. It keeps the focus until the click, so that
    // the edit and the click reach the server together.
    const press = (event) => {
      pressed = { target: control(event), x: event.clientX, y: event.clientY };
      if (this.edited && pressed.target) event.preventDefault();
    };
    // A page that is being redrawn can move a control from under a pointer that holds still.
    const release = (event) => {
      const { target, x, y } = pressed ?? {};
      const slid = target && control(event) !== target;
      if (slid && Math.hypot(event.clientX - x, event.clientY - y) < 5) {
        if (this.mayClickNow(target, event.detail)) target.click();
      }
    };
    const click = (event) => {
      if (control(event) && !this.mayClickNow(control(event), event.detail)) {
        event.preventDefault();
        event.stopPropagation();
      }
    };
    document.addEventListener("mousedown", press, true);
    document.addEventListener("mouseup", release, true);
    document.addEventListener("click", click, true);
  }

  mayClickNow(control, clicks) {
    this.edited?.blur();
    if (clicks > 1 && control.matches(BUTTON) && !control.closest(REPEATABLE)) return false;
    // A download or a change of page would overtake an edit, so it waits for the answer.
    const waits = control.matches(DOWNLOAD)
      ? this.sentAt !== null || isStale(control) || !control.isConnected
      : control.matches(PAGE_LINK) && (this.sentAt !== null || !control.isConnected);
    if (waits) this.clickLater(control);
    return !waits;
  }

  // The page is redrawn meanwhile, so the control is found again by what it says or leads to.
  async clickLater(control) {
    const isLink = control.matches(PAGE_LINK);
    const name = (each) => (isLink ? each.pathname : each.textContent);
    const [wanted, page] = [name(control), location.pathname];
    while (this.sentAt !== null && (isRunning() || performance.now() < this.sentAt + PATIENCE_MS)) {
      await pause();
    }
    this.sentAt = null;
    for (let isLast = false; !isLast && location.pathname === page; await pause()) {
      isLast = !isRunning();
      const found = [...document.querySelectorAll(isLink ? PAGE_LINK : DOWNLOAD)].find(
        (each) => name(each) === wanted && (isLink || !isStale(each)),
      );
      if (found) return found.click();
    }
  }
}

export default function (component) {
  (window.dpplanKeeper ??= new Keeper()).update(component);
}
