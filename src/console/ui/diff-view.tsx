import 'react-diff-view/style/index.css';
import './code.css';
import { ChevronRight } from 'lucide-react';
import { Fragment, useMemo, useState, type ReactNode } from 'react';
import { Decoration, Diff, getChangeKey, Hunk, markEdits, tokenize, type ChangeData } from 'react-diff-view';
import { counted, formatNumber } from '../format.ts';
import { Badge } from './badge.tsx';
import { Button } from './button.tsx';
import { changesOfPatch, type FileChange } from './diff-model.ts';
import { languageOf, useHighlighter } from './highlight.ts';

/** Longer files, and those after this many, show their lines only when asked. */
const MAX_LINES_AT_ONCE = 1000;
const MAX_FILES_AT_ONCE = 25;
const MAX_MARKED_LENGTH = 20_000;

/** Something to show under a line of the new file, such as a review's finding. */
export interface LineNote {
  path: string;
  line: number;
  content: ReactNode;
}

const isAt = (change: ChangeData, { line }: LineNote): boolean =>
  change.type === 'normal' ? line === change.newLineNumber : change.type === 'insert' && line === change.lineNumber;

export const DiffCounts = ({ added, removed }: Pick<FileChange, 'added' | 'removed'>) => (
  <span className="diff-counts">
    {added > 0 && <span data-tone="success">+{formatNumber(added)}</span>}
    {removed > 0 && <span data-tone="danger">−{formatNumber(removed)}</span>}
  </span>
);

interface LinesProps {
  change: FileChange;
  notes?: LineNote[];
  /** For an excerpt, whose place in its file is not known. */
  unnumbered?: boolean;
}

/** One file's lines, with no heading. A note on a line that is not among them comes after them. */
export function DiffLines({ change: { path, hunks, length }, notes = [], unnumbered }: LinesProps) {
  const changes = hunks.flatMap((hunk) => hunk.changes);
  const [isWanted, setWanted] = useState(false);
  const isShown = isWanted || changes.length <= MAX_LINES_AT_ONCE || notes.length > 0;
  const highlighter = useHighlighter(languageOf(path), length);
  const tokens = useMemo(() => {
    if (length > MAX_MARKED_LENGTH) return undefined;
    const enhancers = [markEdits(hunks, { type: 'block' })];
    if (!highlighter) return tokenize(hunks, { enhancers });
    const language = languageOf(path);
    const refractor = { highlight: (code: string) => highlighter.highlight(language, code).children };
    return tokenize(hunks, { enhancers, highlight: true, language, refractor });
  }, [highlighter, hunks, length, path]);

  if (!isShown) {
    return (
      <p className="code-note">
        <Button onClick={() => setWanted(true)}>Show {counted(changes.length, 'line')}</Button>
      </p>
    );
  }
  const byLine = Map.groupBy(notes, (note) => changes.find((change) => isAt(change, note)));
  const show = (some: LineNote[]) => (
    <div className="diff-notes">
      {some.map(({ content }, index) => (
        <Fragment key={index}>{content}</Fragment>
      ))}
    </div>
  );
  const widgets = Object.fromEntries([...byLine].flatMap(([at, some]) => (at ? [[getChangeKey(at), show(some)]] : [])));
  const gutterType = unnumbered ? 'none' : 'default';
  return (
    <>
      <Diff viewType="unified" diffType="modify" {...{ hunks, tokens, widgets, gutterType }}>
        {(all) =>
          all.flatMap((hunk, index) => [
            ...(index > 0 ? [<Decoration key={`gap ${index}`}>{hunk.content}</Decoration>] : []),
            <Hunk key={index} hunk={hunk} />,
          ])
        }
      </Diff>
      {byLine.has(undefined) && show(byLine.get(undefined)!)}
    </>
  );
}

function FileDiff({ change, notes, startsOpen }: LinesProps & { startsOpen: boolean }) {
  const [isOpen, setOpen] = useState(startsOpen);
  return (
    <details className="file-diff" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <ChevronRight className="chevron" />
        <code>{change.path}</code>
        {change.remark && <Badge>{change.remark}</Badge>}
        <DiffCounts {...change} />
      </summary>
      {isOpen && <DiffLines change={change} notes={notes} />}
    </details>
  );
}

/** A patch in git's format, a file at a time. */
export function DiffView({ patch, notes = [] }: { patch: string; notes?: LineNote[] }) {
  const changes = useMemo(() => changesOfPatch(patch), [patch]);
  const byPath = Map.groupBy(notes, ({ path }) => path);
  return (
    <div className="stack">
      {changes.map((change, index) => (
        <FileDiff
          key={`${index} ${change.path}`}
          change={change}
          notes={byPath.get(change.path)}
          startsOpen={index < MAX_FILES_AT_ONCE || byPath.has(change.path)}
        />
      ))}
    </div>
  );
}
