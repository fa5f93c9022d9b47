// Loaded before the first paint, so that a chosen theme never flashes the other one.
{
  const root = document.documentElement;
  const apply = () => (root.dataset.theme = localStorage.getItem("theme") ?? "system");
  apply();
  addEventListener("storage", apply);
  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    if (root.dataset.theme !== "system" && root.dataset.theme !== system) localStorage.removeItem("theme");
    else localStorage.setItem("theme", system === "dark" ? "light" : "dark");
    apply();
  });
}
