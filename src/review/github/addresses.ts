export const GITHUB_URL = 'https://github.com';
export const GITHUB_API_URL = 'https://api.github.com';

/** From any address on github.com, on GHE.com or on an Enterprise Server. */
export function addressesOf(url: string): { webUrl: string; apiUrl: string } {
  const { origin, protocol, host } = new URL(url);
  const cloud = /^(?:api\.|www\.)?(github\.com|[^.]+\.ghe\.com)$/.exec(host)?.[1];
  if (!cloud) return { webUrl: origin, apiUrl: `${origin}/api/v3` };
  return { webUrl: `${protocol}//${cloud}`, apiUrl: `${protocol}//api.${cloud}` };
}
