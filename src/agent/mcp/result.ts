import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import type { Content, ImageContent } from '../history.ts';
import { characterStart } from '../tools/bytes.ts';
import { imageForModel } from '../tools/image.ts';
import { MAX_BYTES, MAX_LINES, PAGE_LIMIT, withNote } from '../tools/output.ts';
import type { Credentials } from './credentials.ts';

const MAX_IMAGES = 8;

/** One text, of the size that the other tools keep to, and then the images. */
export function contentOf({ content, structuredContent }: CallToolResult, credentials: Credentials): Content[] {
  const images: ImageContent[] = [];
  const texts = content.flatMap((block) => textOf(block, images) ?? []);
  // A server is meant to give structured content as text too, but not all do.
  if (structuredContent !== undefined && !content.some((block) => block.type === 'text' && block.text !== '')) {
    texts.push(JSON.stringify(structuredContent));
  }
  const text = bounded(texts.join('\n'), credentials);
  if (text === '' && images.length > 0) return images;
  return [{ type: 'text', text: text || '[The tool returned nothing.]' }, ...images];
}

function textOf(block: ContentBlock, images: ImageContent[]): string | undefined {
  const addImage = (base64: string, what: string): string | undefined => {
    if (images.length === MAX_IMAGES) return `[${what} was left out: a result can have ${MAX_IMAGES} images.]`;
    const image = imageForModel(Buffer.from(base64, 'base64'));
    return image
      ? void images.push(image)
      : `[${what} was left out: it is too large, or not a PNG, JPEG, GIF or WebP.]`;
  };
  switch (block.type) {
    case 'text':
      return block.text;
    case 'image':
      return addImage(block.data, 'An image');
    case 'audio':
      return '[Audio was left out.]';
    case 'resource_link':
      return `[Resource ${block.name}: ${block.uri}] ${block.description ?? ''}`.trim();
    case 'resource': {
      const { resource } = block;
      if ('text' in resource) return `[Resource ${resource.uri}]\n${resource.text}`;
      return addImage(resource.blob, `The binary resource ${resource.uri}`);
    }
  }
}

function bounded(text: string, credentials: Credentials): string {
  const masked = credentials.masked(text, MAX_BYTES);
  const bytes = Buffer.from(masked);
  const lines = bytes.toString('utf8', 0, characterStart(bytes, MAX_BYTES)).split(/(?<=\n)/);
  const shown = lines.slice(0, MAX_LINES).join('');
  if (text.length <= MAX_BYTES && bytes.length <= MAX_BYTES && lines.length <= MAX_LINES) return shown;
  return withNote(shown, `The result is cut off at ${PAGE_LIMIT}. Ask for less at a time.`);
}
