// Review's shortcuts. Streamlit's own would fire in dialogs and when a key is held, and not after a slider is touched.
(() => {
  const LOOK_MS = 300; // nobody has seen a case in less
  const ANSWER_MS = 3000; // how long to wait for the server before a second key may try
  const BURST_MS = 450; // over a remote desktop, a held key arrives as many separate presses
  const NAMES = { ArrowLeft: "Left", ArrowRight: "Right" };
  const TYPING = "textarea, input:not([type=checkbox], [type=radio], [type=range], [role=combobox])";
  const OPEN = "[role=dialog], [role=listbox], [role=menu], [data-testid=stPopoverBody]";
  const field = (name) => document.querySelector(`[class*="st-key-${name}"] input`);

  const installed = "seplCase" in window;
  window.seplCase = { press: "PRESS", liveFrom: performance.now() + LOOK_MS };
  setTimeout(() => field("reason")?.focus(), 50);
  if (installed) return;
  let last = { name: "", at: 0 };

  window.addEventListener(
    "keydown",
    (event) => {
      const name = NAMES[event.key] ?? (event.key?.length === 1 && event.key !== " " ? event.key.toUpperCase() : "");
      const reviewing = document.querySelector('[class*="st-key-shortcut-"]');
      if (!reviewing || event.ctrlKey || event.metaKey || event.altKey) return;
      const cancel = document.querySelector('[class*="st-key-cancel-reason"] button');
      if (event.key === "Escape" && cancel) return cancel.click();
      if (event.target.matches(TYPING)) {
        const leaves = event.target !== field("reason") && !event.target.closest(OPEN);
        if (leaves && ["Enter", "Escape"].includes(event.key)) setTimeout(() => event.target.blur());
        return;
      }
      const isOpen = [...document.querySelectorAll(OPEN)].some((part) => part.checkVisibility());
      if (!name || (isOpen && event.target.matches("input"))) return;
      if (event.key in NAMES && event.target.matches("[type=range], [role=slider]")) return;
      event.stopImmediatePropagation();
      if (isOpen) return;
      if (field("reason")) return field("reason").focus();
      event.preventDefault();
      if (name === "N") return field("comment")?.focus();

      const pictures = [...document.querySelectorAll('img[alt="The image under review"]')];
      const seen = pictures.every((picture) => picture.complete) && performance.now() > seplCase.liveFrom;
      const button = document.querySelector(`.st-key-shortcut-${CSS.escape(name)}-${seplCase.press} button:enabled`);
      const inBurst = name === last.name && !(event.key in NAMES) && event.timeStamp - last.at < BURST_MS;
      last = { name, at: event.timeStamp };
      if (event.repeat || inBurst || !seen || !button) return;
      seplCase.liveFrom = performance.now() + ANSWER_MS;
      document.activeElement.blur();
      button.click();
    },
    true,
  );
})();
