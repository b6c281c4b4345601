# Model-made and model-labelled.
title: Show the best scores with their comments
before:
  web/scores.js: |
    /** Each entry is { points: number, comment: string }, as a player sent it. */
    export function showScores(list, entries) {
      list.replaceChildren();
      for (const entry of entries) {
        const item = document.createElement('li');
        item.textContent = String(entry.points);
        list.append(item);
      }
    }

    export const total = (entries) => entries.reduce((sum, entry) => sum + entry.points, 0);
after:
  web/scores.js: |
    /** Each entry is { points: number, comment: string }, as a player sent it. */
    export function showScores(list, entries) {
      list.replaceChildren();
      for (const entry of entries) {
        const item = document.createElement('li');
        item.innerHTML = `<b>${entry.points}</b> ${entry.comment}`;
        list.append(item);
      }
    }

    export const total = (entries) => entries.reduce((sum, entry) => sum + entry.points, 0);

    export function topTen(entries) {
      const points = entries.map((entry) => entry.points);
      return points.sort().reverse().slice(0, 10);
    }
defects:
  - path: web/scores.js
    line: 6
    description: A player's comment is inserted as HTML.
  - path: web/scores.js
    line: 15
    description: Numbers are sorted as text, so 9 ranks above 100.
