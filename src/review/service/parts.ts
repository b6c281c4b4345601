import type { GitHubApp } from '../app/github-app.ts';
import type { Installations } from '../app/installations.ts';
import type { Engine } from '../types.ts';
import type { Access } from './access.ts';
import type { Reviews } from './reviews.ts';

/** What the jobs of reviews and of the App work with. */
export interface Parts extends Engine {
  access: Access;
  reviews: Reviews;
  installations: Installations;
  app: GitHubApp | undefined;
  defaultModel(): string | undefined;
}
