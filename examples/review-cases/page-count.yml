# Model-made and model-labelled.
title: Return the page count with each page
before:
  src/paging.js: |
    export function pageOf(items, page, size) {
      const start = (page - 1) * size;
      return { items: items.slice(start, start + size), page };
    }
  src/export.js: |
    import { pageOf } from './paging.js';

    export function writeAll(items, write) {
      for (let page = 1; ; page++) {
        const result = pageOf(items, page, 100);
        if (result.items.length === 0) return;
        write(result.items);
      }
    }
after:
  src/paging.js: |
    export function pageOf(items, page, size) {
      const start = (page - 1) * size;
      const pages = Math.floor(items.length / size);
      return { items: items.slice(start, start + size), page, pages };
    }
  src/export.js: |
    import { pageOf } from './paging.js';

    export function writeAll(items, write) {
      for (let page = 1; ; page++) {
        const result = pageOf(items, page, 100);
        if (result.items.length > 0) write(result.items);
        if (page >= result.pages) return;
      }
    }
defects:
  - path: src/paging.js
    line: 3
    description: Rounding down loses the last, partial page, so an export of 150 items writes 100.
