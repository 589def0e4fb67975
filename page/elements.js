// Making elements. Strings go in only as text nodes, so nothing in a study can become markup.
export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const AT_ONCE = 100;

// Fills a list with the first items, and a button that adds the next.
export function fill(list, items, render) {
  function addFrom(first) {
    const added = items.slice(first, first + AT_ONCE).map(render);
    list.append(...added);
    const left = items.length - first - AT_ONCE;
    if (left > 0) {
      const button = element("button", { type: "button" }, `Show more (${left.toLocaleString("en")} left)`);
      const more = element("li", { className: "more" }, button);
      button.onclick = () => {
        more.remove();
        Object.assign(addFrom(first + AT_ONCE)[0], { tabIndex: -1 }).focus();
      };
      list.append(more);
    }
    return added;
  }
  list.replaceChildren();
  addFrom(0);
  return list;
}

// A function that acts once its caller has paused.
export function afterPause(action, milliseconds = 250) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
