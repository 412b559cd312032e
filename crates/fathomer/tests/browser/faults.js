// What would make the page hard to read, as sentences.
() => {
  document.querySelectorAll("details").forEach((details) => (details.open = true));
  const faults = [];
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const known = new Map();

  // Of colours painted one over another, by the WCAG's formula.
  const luminance = (colours) => {
    const key = colours.join();
    if (!known.has(key)) {
      for (const colour of colours) {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
      }
      const linear = (byte) => (byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
      const [red, green, blue] = Array.from(canvas.getImageData(0, 0, 1, 1).data, linear);
      known.set(key, 0.2126 * red + 0.7152 * green + 0.0722 * blue);
    }
    return known.get(key);
  };
  const behind = (element) =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const contrast = (element, colour) => {
    const pair = [behind(element), [...behind(element), colour]].map((it) => luminance(it) + 0.05);
    return Math.max(...pair) / Math.min(...pair);
  };

  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  for (const element of document.querySelectorAll("main *:not(title)")) {
    if (![...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE)) continue;
    const [style, text] = [getComputedStyle(element), element.textContent.slice(0, 40)];
    const ratio = contrast(element, element instanceof SVGElement ? style.fill : style.color);
    if (ratio < 4.5) faults.push(`"${text}" has a contrast of ${ratio.toFixed(2)}`);
    if (parseFloat(style.fontSize) < 11) faults.push(`"${text}" is too small`);
  }
  for (const figure of document.querySelectorAll("figure")) {
    const name = figure.textContent.slice(0, 40);
    if (!figure.querySelector("figcaption, .legend")) faults.push(`"${name}" has no label`);
    if (/NaN|inf%/.test(figure.innerHTML)) faults.push(`"${name}" has a broken number`);
    const labels = [...figure.querySelectorAll("text")].filter((label) => label.textContent);
    const boxes = labels.map((label) => label.getBoundingClientRect());
    boxes.forEach((a, index) => {
      const meets = (b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
      const text = labels[index].textContent;
      if (boxes.slice(index + 1).some(meets)) faults.push(`"${text}" is overlapped in "${name}"`);
      if (a.left < 0 || a.right > width) faults.push(`"${text}" is cut off in "${name}"`);
    });
  }
  return faults;
}
