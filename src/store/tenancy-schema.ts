import type { TenantState } from '../protocol/tenants.ts';

/** The columns of `tenants` that follow it from active to suspended or deleted. */
export interface TenantStateColumns {
  state: TenantState;
  /** Grows with every change of state that an admin asks for. */
  state_serial: number;
  /** Why the last attempt to finish that change failed. */
  problem: string | null;
  abandon_sandboxes: 0 | 1;
}

interface AuditKey {
  /** Whose log it is in. The installation's own is under the empty name. */
  tenant: string;
  id: string;
  at: number;
}

export interface TenancyTables {
  /** A runner that has stopped its own share of a tenant's work. */
  tenant_stops: { tenant: string; runner: string; state_serial: number };
  /** While `sealed`, which lasts until the id is given out again, the database takes no row for that tenant. */
  deleted_tenants: { id: string; sealed: 0 | 1; deleted_at: number };
  /** Written before the action. `about` is the tenant that it concerns. */
  audit: AuditKey & {
    action: string;
    actor: string;
    about: string | null;
    target: string | null;
    details: string;
  };
  /** Written after it, with what only its result could tell. `at` is that of its entry. */
  audit_outcomes: AuditKey & { error: string | null; target: string | null; details: string };
}
