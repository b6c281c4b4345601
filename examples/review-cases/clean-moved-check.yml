# Model-made and model-labelled.
title: Check for a login in one place
before:
  src/app.js: |
    import express from 'express';
    import { profile, settings } from './account.js';
    import { session } from './session.js';

    export const app = express();
    app.use(session);
    app.get('/account/profile', profile);
    app.get('/account/settings', settings);
  src/account.js: |
    export function profile(request, response) {
      if (!request.user) return response.sendStatus(401);
      response.json({ name: request.user.name });
    }

    export function settings(request, response) {
      if (!request.user) return response.sendStatus(401);
      response.json(request.user.settings);
    }
  src/session.js: |
    export const users = new Map();

    export function session(request, response, next) {
      request.user = users.get(request.get('authorization'));
      next();
    }
after:
  src/account.js: |
    export function profile(request, response) {
      response.json({ name: request.user.name });
    }

    export function settings(request, response) {
      response.json(request.user.settings);
    }
  src/app.js: |
    import express from 'express';
    import { profile, settings } from './account.js';
    import { session } from './session.js';

    export const app = express();
    app.use(session);
    app.use('/account', (request, response, next) => (request.user ? next() : response.sendStatus(401)));
    app.get('/account/profile', profile);
    app.get('/account/settings', settings);
defects: []
