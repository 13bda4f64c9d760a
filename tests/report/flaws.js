// The texts on a page that overlap, are cut, or are too small to read.
(width) => {
  const flaws = [];
  const isShown = (element) => element.checkVisibility() && !element.closest("nav, select");
  const texts = [];
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const element = node.parentElement;
    if (!node.data.replace(/[\s\u200b]/g, "") || !isShown(element)) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    const drawing = element.closest(".plot");
    const frame = drawing?.getBoundingClientRect() ?? { left: 0, right: width, top: -1e9, bottom: 1e9 };
    const matrix = element.getScreenCTM?.() ?? { a: 1, b: 0 };
    const size = parseFloat(getComputedStyle(element).fontSize) * Math.hypot(matrix.a, matrix.b);
    if (size < 10.5) flaws.push(`small: ${node.data}`);
    for (const box of [...range.getClientRects()].filter((each) => each.width > 1)) {
      const beyond = [frame.left - box.left, box.right - Math.min(frame.right, width)];
      beyond.push(frame.top - box.top - 2, box.bottom - frame.bottom - 2);
      if (Math.max(...beyond) > 1) flaws.push(`cut: ${node.data}`);
      // A box is taller than its letters.
      const [x, y] = matrix.b ? [size / 5, 1] : [1, Math.max(1, (box.height - size) / 2 + 1)];
      const [left, right, top, bottom] = [box.left + x, box.right - x, box.top + y, box.bottom - y];
      texts.push({ node, left, right, top, bottom });
    }
  }
  texts.sort((a, b) => a.top - b.top);
  texts.forEach((a, at) => {
    for (let next = at + 1; next < texts.length && texts[next].top < a.bottom; next++) {
      const b = texts[next];
      const meet = a.node !== b.node && a.left < b.right && b.left < a.right;
      if (meet) flaws.push(`overlap: ${a.node.data} | ${b.node.data}`);
    }
  });
  for (const plot of [...document.querySelectorAll(".plot")].filter(isShown)) {
    const area = plot._fullLayout?._size;
    if (!(area?.w > 110 && area.h > 70)) flaws.push(`squeezed: ${plot.ariaLabel}`);
  }
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("the page scrolls sideways");
  return [...new Set(flaws)];
};
