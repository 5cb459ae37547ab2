// DOM construction. Strings always become text nodes, so external data cannot inject markup.

const SVG_TAGS = new Set(["svg", "path", "rect", "image"]);

/** The serialized data from which each element was last rendered. */
const renderKeys = new WeakMap();

const isRenderable = (value) => value != null && value !== false;

/**
 * Create an HTML or SVG element.
 *
 * @param {string} selector A tag with optional classes, such as "button.primary".
 * @param {...*} children Child nodes as for `setChildren`, optionally preceded by an object of
 *   attributes. In that object, `on...` keys add listeners and `style` maps CSS properties.
 */
export function createElement(selector, ...children) {
  const [tagName, ...cssClasses] = selector.split(".");
  const element = SVG_TAGS.has(tagName)
    ? document.createElementNS("http://www.w3.org/2000/svg", tagName)
    : document.createElement(tagName);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (cssClasses.length) element.classList.add(...cssClasses);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name === "style") {
      for (const declaration of Object.entries(value)) element.style.setProperty(...declaration);
    } else if (isRenderable(value)) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  return setChildren(element, ...children);
}

/** Replace an element's children. Arrays are flattened; null, undefined and false are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isRenderable));
  return element;
}

/**
 * Set an element's children to `render(data)`, but only if `data` has changed. Polling would
 * otherwise replace a button while the user is pressing it.
 */
export function renderIfChanged(element, data, render) {
  const renderKey = JSON.stringify(data);
  if (renderKeys.get(element) !== renderKey) setChildren(element, render(data));
  renderKeys.set(element, renderKey);
}

/** Render one child per item, reusing the children of items that have not changed. */
export function renderList(element, items, renderItem) {
  const childrenByKey = new Map(
    [...element.children].map((child) => [renderKeys.get(child), child]),
  );
  const newChildren = items.map((item) => {
    const renderKey = JSON.stringify(item);
    const child = childrenByKey.get(renderKey) ?? renderItem(item);
    renderKeys.set(child, renderKey);
    return child;
  });
  for (const child of [...element.children]) {
    if (!newChildren.includes(child)) child.remove();
  }
  newChildren.forEach((child, index) => {
    if (element.children[index] !== child) {
      element.insertBefore(child, element.children[index] ?? null);
    }
  });
}

/** Return the topmost open dialog, or null if there is none. */
export function getTopmostDialog() {
  return [...document.querySelectorAll("dialog[open]")].at(-1) ?? null;
}

/**
 * Clear a canvas and match its resolution to the display.
 *
 * @returns {{context: CanvasRenderingContext2D, width: number, height: number}} All in CSS pixels.
 */
export function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const deviceWidth = Math.round(width * devicePixelRatio);
  const deviceHeight = Math.round(height * devicePixelRatio);
  if (canvas.width !== deviceWidth || canvas.height !== deviceHeight) {
    canvas.width = deviceWidth;
    canvas.height = deviceHeight;
  }
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}
