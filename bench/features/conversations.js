import { randomBytes, randomUUID } from 'node:crypto';
import { createAgentRouter, init, start, useModel } from '../../src/index.ts';
import { script } from '../../test/support/scripted-model.ts';
import { MODEL } from '../../test/support/server.ts';
import { bytesOf, scratchFolder } from '../support/files.js';

function Assistant() {
  useModel(MODEL);
  return 'Follow the script.';
}

export async function startLibrary(cleanUp, env) {
  const dataDir = cleanUp.use(scratchFolder()).path;
  cleanUp.use(await start({ agents: [Assistant], dataDir, env }));
  const router = createAgentRouter(Assistant);
  return {
    get: async (path) => router.request(path),
    async ask(id, message) {
      const assistant = init(Assistant, { id });
      return assistant.read(await assistant.dispatch({ message }));
    },
  };
}

/** Resolves with the events of the reply. */
async function askByHttp({ http, id, message }) {
  const path = `/v1/agents/coder/${id}`;
  const { offset } = await (await http('POST', path, message)).json();
  const events = await http('GET', `${path}?view=updates&live=sse&offset=${offset}`);
  let text = '';
  for await (const piece of events.body.pipeThrough(new TextDecoderStream()))
    if ((text += piece).includes('submission-settled')) break;
  return text.slice(text.indexOf('message-started'));
}

const asking = {
  http: askByHttp,
  client: async ({ tenant, id, message }) => (await tenant.conversation('coder', id).ask(message)).text,
  library: async ({ library, id, message }) => (await library.ask(id, message)).text,
  outcome: (_input, text) => text.match(/\bword\b/g).length,
};

/** Its reply comes a word at a time. */
const ofWords = (words) => ({ kind: 'user', body: script([{ text: 'word '.repeat(words), pieces: words }]) });

const withImage = (bytes) => ({
  ...ofWords(1),
  attachments: [{ type: 'image', mimeType: 'image/png', data: bytes.toString('base64') }],
});

/** The same conversation on the server and in the library. */
async function converse({ tenant, library }, messages) {
  const chat = tenant.conversation('coder');
  for (const message of messages) await Promise.all([chat.ask(message), library && library.ask(chat.id, message)]);
  return { chat, path: `/v1/agents/coder/${chat.id}` };
}

const attachmentIn = ({ messages }) => messages[0].parts.find(({ type }) => type === 'file').id;

const IMAGES = { unit: 'KB', sizes: [2, 200, 2000] };

export const CONVERSATIONS = {
  message: {
    unit: 'words',
    sizes: [4, 400, 4000],
    each: ({ size }) => ({ id: randomUUID(), message: ofWords(size) }),
    ...asking,
    cli: ({ command, message }) => command('send', '-m', message.body),
  },
  history: {
    unit: 'messages',
    sizes: [2, 30, 300],
    given: (input) => converse(input, Array(input.size / 2).fill(ofWords(50))),
    http: async ({ http, path }) => (await http('GET', path)).json(),
    client: ({ chat }) => chat.history(),
    cli: async ({ command, chat }) => JSON.parse(await command('conversation', 'show', chat.id, '--json')),
    library: async ({ library, chat }) => (await library.get(`/${chat.id}`)).json(),
    outcome: (_input, { messages }) => messages.length,
  },
  'attachment-up': {
    ...IMAGES,
    each: ({ size }) => ({ id: randomUUID(), message: withImage(randomBytes(size * 1000)), expected: 1 }),
    ...asking,
  },
  'attachment-down': {
    ...IMAGES,
    async given(input) {
      const expected = randomBytes(input.size * 1000);
      const { chat, path } = await converse(input, [withImage(expected)]);
      const inLibrary = input.library && attachmentIn(await (await input.library.get(`/${chat.id}`)).json());
      return { chat, path, expected, id: attachmentIn(await chat.history()), inLibrary };
    },
    http: async ({ http, path, id }) => bytesOf(await http('GET', `${path}/attachments/${id}`)),
    client: async ({ chat, id }) => bytesOf(await chat.attachment(id)),
    library: async ({ library, chat, inLibrary }) => bytesOf(await library.get(`/${chat.id}/attachments/${inLibrary}`)),
  },
};
