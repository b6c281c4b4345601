/** The programs that work in the virtual shell, beside its builtins. */
export const PROGRAMS: readonly string[] = `
  alias awk base64 basename bash cat chmod clear cmp column comm cp curl cut date diff dirname du echo
  egrep env expand expr false fgrep file find fold git grep gunzip gzip head help history hostname
  html-to-markdown join jq ln ls md5sum mkdir mktemp mv nl od paste printenv printf pwd readlink
  realpath rev rg rm rmdir sed seq sh sha1sum sha256sum sleep sort split stat strings tac tail tar
  tee time timeout touch tr tree true unalias uname unexpand uniq wc which whoami xan xargs xxd
  yes yq zcat
`
  .trim()
  .split(/\s+/);
