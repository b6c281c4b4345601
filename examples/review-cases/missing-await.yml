# Model-made and model-labelled.
title: Read permissions from the database
before:
  src/access.js: |
    const editors = new Set(process.env.EDITORS.split(','));

    export function mayEdit(user) {
      return editors.has(user.id);
    }
  src/articles.js: |
    import { mayEdit } from './access.js';
    import { db } from './db.js';

    export async function rename(user, id, title) {
      if (!mayEdit(user)) throw new Error('Forbidden');
      await db.articles.update(id, { title });
    }
  src/db.js: |
    import { connect } from 'tiny-orm';

    export const db = await connect(process.env.DATABASE_URL);
after:
  src/access.js: |
    import { db } from './db.js';

    export async function mayEdit(user) {
      const roles = await db.roles.find({ userId: user.id });
      return roles.some((role) => role.name === 'editor');
    }
defects:
  - path: src/access.js
    line: 3
    description: rename() does not await mayEdit(), so the promise is truthy and anyone can edit.
