import type { ImageContent } from '../history.ts';
import { MB } from './output.ts';

// Anthropic refuses an image over 5 MB in base64 or 8,000 pixels a side, and it would be sent again with every turn.
export const MAX_IMAGE_BYTES = 3.5 * MB;
export const MAX_IMAGE_SIDE = 8000;

/** Undefined unless every provider takes the image. */
export function imageForModel(bytes: Buffer): ImageContent | undefined {
  const image = bytes.length <= MAX_IMAGE_BYTES ? imageInfo(bytes) : undefined;
  if (!image || image.longestSide > MAX_IMAGE_SIDE) return undefined;
  return { type: 'image', data: bytes.toString('base64'), mimeType: image.mimeType };
}

export interface ImageInfo {
  mimeType: string;
  /** The width or the height, whichever is greater. */
  longestSide: number;
}

/** Recognises the formats that model providers accept. Undefined for any other file, and for a damaged header. */
export function imageInfo(bytes: Buffer): ImageInfo | undefined {
  const format = formatOf(bytes);
  try {
    const sides = format?.sides(bytes);
    return format && sides?.every((side) => side > 0)
      ? { mimeType: format.mimeType, longestSide: Math.max(...sides) }
      : undefined;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

export const startsLikeImage = (head: Buffer): boolean => formatOf(head) !== undefined;

interface Format {
  mimeType: string;
  /** In hexadecimal. */
  signature: RegExp;
  sides(bytes: Buffer): number[] | undefined;
}

const FORMATS: Format[] = [
  { mimeType: 'image/png', signature: /^89504e470d0a1a0a/, sides: (b) => [b.readUInt32BE(16), b.readUInt32BE(20)] },
  { mimeType: 'image/gif', signature: /^474946383[79]61/, sides: (b) => [b.readUInt16LE(6), b.readUInt16LE(8)] },
  { mimeType: 'image/jpeg', signature: /^ffd8ff/, sides: jpegSides },
  { mimeType: 'image/webp', signature: /^52494646.{8}57454250/, sides: webpSides },
];

function formatOf(head: Buffer): Format | undefined {
  const start = head.toString('hex', 0, 12);
  return FORMATS.find(({ signature }) => signature.test(start));
}

function jpegSides(bytes: Buffer): number[] | undefined {
  for (let at = 2; bytes[at] === 0xff;) {
    const marker = bytes.readUInt8(at + 1);
    // C0 to CF start a frame, except for three that hold tables. FF is padding.
    if (marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker)) {
      return [bytes.readUInt16BE(at + 5), bytes.readUInt16BE(at + 7)];
    }
    at += marker === 0xff ? 1 : 2 + bytes.readUInt16BE(at + 2);
  }
  return undefined;
}

function webpSides(bytes: Buffer): number[] | undefined {
  switch (bytes.toString('latin1', 12, 16)) {
    case 'VP8 ':
      return [bytes.readUInt16LE(26) & 0x3fff, bytes.readUInt16LE(28) & 0x3fff];
    case 'VP8L':
      return [0, 14].map((shift) => ((bytes.readUInt32LE(21) >> shift) & 0x3fff) + 1);
    case 'VP8X':
      return [bytes.readUIntLE(24, 3) + 1, bytes.readUIntLE(27, 3) + 1];
    default:
      return undefined;
  }
}
