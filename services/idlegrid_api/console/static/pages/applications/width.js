import { useLayoutEffect, useRef, useState } from "../../lib/view.js";

/** Gives a ref, and the width of its element in pixels, which is 0 until that has been drawn. */
export function useWidth() {
  const element = useRef();
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const watcher = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    watcher.observe(element.current);
    return () => watcher.disconnect();
  }, []);
  return [element, width];
}
