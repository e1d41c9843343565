// Runs before every page, so that a test can tell when the page has caught up with the server.
// Streamlit says that it is idle until the server has begun on a request, and the keeper stores a
// run's workspace a moment after the run is drawn.
(() => {
  const RERUN = 0x5a; // the tag of BackMsg.rerun_script
  const DIALOG_MS = 5000; // a dialog's run doesn't reach the keeper, so its wait just runs out
  let latestRun; // of which the server has told
  let asked;

  const hear = ({ data }) => {
    latestRun = /"run": "(\w+ \d+)"/.exec(new TextDecoder().decode(data))?.[1] ?? latestRun;
  };
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (message) {
    this.addEventListener("message", hear); // adding it again does nothing
    if (message[0] === RERUN) asked = { after: latestRun, at: performance.now() };
    return send.call(this, message);
  };

  window.isKept = () => !latestRun || window.dpplanKeeper?.run === latestRun;
  window.isAtRest = () =>
    (!asked || latestRun !== asked.after || performance.now() > asked.at + DIALOG_MS) &&
    document.querySelector("[data-testid=stApp]")?.dataset.testScriptState === "notRunning" &&
    isKept();

  // Playwright scrolls to its target within a section that is still sliding open, and the target
  // then moves from under the click.
  const animate = Element.prototype.animate;
  Element.prototype.animate = function (frames, timing) {
    return animate.call(this, frames, this.matches("details") ? 0 : timing);
  };
})();
