import { Bar, CartesianGrid, ComposedChart, Line, ReferenceLine, Tooltip, XAxis, YAxis } from 'recharts';
import { DAY_MS } from '../../../protocol/durations.ts';
import type { Measure, Report } from './measures.ts';

const AXIS = { axisLine: false, tickLine: false, tick: { fill: 'var(--muted)', fontSize: 12 } };
const TOOLTIP = { background: 'var(--raised)', border: '1px solid var(--line)', borderRadius: 'var(--radius)' };

const dayName = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

/** Every day of a period, since a report leaves out those with no usage. */
function daysOf({ from, to, items }: Report, measure: Measure, until: number) {
  const byDay = Map.groupBy(items, ({ start }) => start);
  const days = [];
  for (let start = from, sum = 0; start < until; start += DAY_MS) {
    const value = (byDay.get(start) ?? []).reduce((total, item) => total + measure.of(item), 0);
    days.push({ day: dayName.format(start), ...(start < to && { value, sum: (sum += value) }) });
  }
  return days;
}

interface ChartProps {
  report: Report;
  measure: Measure;
  until: number;
  /** Adds the running total, and a line that it may not pass. */
  limit?: number;
}

export const Chart = ({ report, measure, until, limit }: ChartProps) => (
  <ComposedChart
    responsive
    className="chart"
    title={`${measure.title} for each day`}
    data={daysOf(report, measure, until)}
  >
    <CartesianGrid vertical={false} stroke="var(--line)" />
    <XAxis dataKey="day" minTickGap={32} {...AXIS} />
    <YAxis width="auto" tickFormatter={measure.format} {...AXIS} />
    <Tooltip
      formatter={(value) => measure.format(Number(value))}
      contentStyle={TOOLTIP}
      itemStyle={{ color: 'var(--text)' }}
      cursor={{ stroke: 'var(--line-strong)' }}
      isAnimationActive={false}
    />
    <Bar
      dataKey="value"
      name={measure.title}
      fill="var(--accent-solid)"
      radius={[3, 3, 0, 0]}
      isAnimationActive={false}
    />
    {limit !== undefined && (
      <>
        <Line
          dataKey="sum"
          name="So far"
          stroke="var(--accent)"
          strokeWidth={2}
          dot={false}
          isAnimationActive={false}
        />
        <ReferenceLine
          y={limit}
          ifOverflow="extendDomain"
          stroke="var(--danger)"
          strokeDasharray="4 4"
          label={{
            value: `Limit ${measure.format(limit)}`,
            position: 'insideTopRight',
            fill: 'var(--danger)',
            fontSize: 12,
          }}
        />
      </>
    )}
  </ComposedChart>
);
