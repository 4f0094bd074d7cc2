"""What is attached to a relation and would go with it: policies, triggers, keys, publication entries and the like.

Some of it the project's own hooks and contracts make on each build, and the rest is other people's. To tell the two
apart, a build lists who made what in a comment on the relation's row type, which lives exactly as long as the relation.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from transform_assets.warehouses.connection import Connection, StatementOrigin
from transform_assets.warehouses.postgres.catalog import GRANTEE, literal, oid
from transform_assets.warehouses.relation import Relation

# These bear on who sees or changes which rows.
GUARDS = ("policy", "trigger", "rule")
BY_HAND = "Made by hand"  # in the comment on a guard, these words settle who made it
_RECORD = "Made by: "
_CONFIG_INDEX = "^[0-9a-f]{32}$"  # how we, and dbt, name those of the `indexes` config

# Most relations have nothing attached, and this is much quicker to plan than the queries that list what there is.
_HAS_ANY = """
    select (
        t.relrowsecurity or t.relforcerowsecurity or t.relreplident = 'f' or t.reloptions is not null
        or exists (select from pg_inherits where inhrelid = t.oid)
        or exists (select from pg_attribute where attrelid = t.oid and attnum > 0
            and (attnotnull or attacl is not null))
        or exists (select from pg_depend d where refclassid = 'pg_class'::regclass and refobjid = t.oid
            and (deptype <> 'i' or refobjsubid > 0)
            and not exists (select from pg_rewrite where oid = d.objid and ev_class = t.oid and rulename = '_RETURN')
            and not exists (select from pg_class where oid = d.objid and relname ~ '{config_index}'))
        or exists (select from pg_depend where refclassid = 'pg_type'::regclass and deptype = 'n'
            and refobjid in (t.reltype, (select typarray from pg_type where oid = t.reltype))))
    from pg_class t where t.oid = {relation}
"""
_ENABLING = """case {0} when 'O' then '' else format('; alter table %s %s {1} %I', t.name,
    case {0} when 'D' then 'disable' when 'R' then 'enable replica' else 'enable always' end, {2}) end"""
_COMMENT = "coalesce('; comment on ' || {0} || ' is ' || quote_literal(obj_description({1}, '{2}')), '')"
_DEPENDS_ON_T = "d.refclassid = 'pg_class'::regclass and d.refobjid = t.oid"

# For the relation `t`, each query gives the fields of an `Attachment` that follow its kind.
# Attachments are made in this order.
_KINDS = {
    "sequence": f"""
        select s.oid, s.relname, null, format('alter sequence %s owned by %s.%I', s.oid::regclass, t.name, a.attname),
               format('alter sequence %s owned by none', s.oid::regclass)
        from pg_depend d join pg_class s on s.oid = d.objid and s.relkind = 'S'
        join pg_attribute a on (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
        where {_DEPENDS_ON_T} and d.deptype = 'a'""",
    "default of": """
        select d.oid, a.attname, null,
               format('alter table %s alter %I set default %s', t.name, a.attname, pg_get_expr(d.adbin, d.adrelid)),
               format('alter table %s alter %I drop default', t.name, a.attname)
        from pg_attrdef d join pg_attribute a on (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
        where d.adrelid = t.oid and a.attgenerated = ''""",
    "not null on": """
        select 0, attname, null, format('alter table %s alter %I set not null', t.name, attname),
               format('alter table %s alter %I drop not null', t.name, attname)
        from pg_attribute where attrelid = t.oid and attnum > 0 and attnotnull""",
    "identity": f"""
        select s.seqrelid, a.attname, null,
               format('alter table %s alter %I add generated %s as identity'
                      ' (sequence name %s start %s increment %s minvalue %s maxvalue %s cache %s %s)',
                      t.name, a.attname, case a.attidentity when 'a' then 'always' else 'by default' end,
                      s.seqrelid::regclass, seqstart, seqincrement, seqmin, seqmax, seqcache,
                      case when seqcycle then 'cycle' end)
               || coalesce('; select setval(' || quote_literal(s.seqrelid::regclass) || ', '
                           || case when has_sequence_privilege(s.seqrelid, 'usage')
                                   then pg_sequence_last_value(s.seqrelid) end || ')', ''),
               format('alter table %s alter %I drop identity', t.name, a.attname)
        from pg_depend d join pg_sequence s on s.seqrelid = d.objid
        join pg_attribute a on (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
        where {_DEPENDS_ON_T} and d.deptype = 'i'""",
    "index": """
        select c.oid, c.relname, i.indisunique || substring(pg_get_indexdef(c.oid) from ' USING .*'),
               pg_get_indexdef(c.oid), format('drop index %s', c.oid::regclass)
        from pg_index i join pg_class c on c.oid = i.indexrelid
        where i.indrelid = t.oid and i.indisvalid and not c.relispartition
            and not exists (
                select from pg_constraint where (conrelid, conindid) = (t.oid, c.oid) and contype <> 'f')""",
    "constraint": f"""
        select oid, conname, case contype when 'p' then 'primary key' else pg_get_constraintdef(oid) end,
               format('alter table %s add constraint %I %s', t.name, conname, pg_get_constraintdef(oid))
               || {_COMMENT.format("format('constraint %I on %s', conname, t.name)", "oid", "pg_constraint")},
               format('alter table %s drop constraint %I', t.name, conname)
        from pg_constraint where conrelid = t.oid and contype in ('c', 'p', 'u', 'x', 'f') and conparentid = 0""",
    "statistics": """
        select oid, stxname, null, pg_get_statisticsobjdef(oid),
               format('drop statistics %s.%I', stxnamespace::regnamespace, stxname)
        from pg_statistic_ext where stxrelid = t.oid""",
    "replica identity": """
        select 0, '', null, format('alter table %s replica identity %s', t.name, coalesce(
                   (select 'using index ' || quote_ident(relname) from pg_index join pg_class c on c.oid = indexrelid
                    where indrelid = t.oid and indisreplident), 'full')),
               format('alter table %s replica identity default', t.name)
        where t.relreplident in ('f', 'i')""",
    "option": """
        select 0, option_name, null, format('alter table %s set (%s = %L)', t.name, option_name, option_value),
               format('alter table %s reset (%s)', t.name, option_name)
        from pg_options_to_table(t.reloptions)""",
    "parent": """
        select 0, p.relname, null,
               case when t.relispartition then format('alter table %s attach partition %s %s', p.oid::regclass, t.name,
                                                      pg_get_expr(t.relpartbound, t.oid))
                    else format('alter table %s inherit %s', t.name, p.oid::regclass) end,
               case when t.relispartition then format('alter table %s detach partition %s', p.oid::regclass, t.name)
                    else format('alter table %s no inherit %s', t.name, p.oid::regclass) end
        from pg_inherits join pg_class p on p.oid = inhparent where inhrelid = t.oid""",
    "row security": """
        select 0, mode, null, format('alter table %s %s row level security', t.name, verb),
               format('alter table %s %s row level security', t.name, opposite)
        from (values (t.relrowsecurity, 'enabled', 'enable', 'disable'),
                     (t.relforcerowsecurity, 'forced', 'force', 'no force')) v(is_on, mode, verb, opposite)
        where is_on""",
    "policy": f"""
        select p.oid, polname, null,
               format('create policy %I on %s as %s for %s to %s', polname, t.name,
                      case when polpermissive then 'permissive' else 'restrictive' end,
                      case polcmd when 'r' then 'select' when 'a' then 'insert' when 'w' then 'update'
                                  when 'd' then 'delete' else 'all' end,
                      (select string_agg({GRANTEE}, ', ') from unnest(polroles) g(grantee)))
               || coalesce(' using (' || pg_get_expr(polqual, t.oid) || ')', '')
               || coalesce(' with check (' || pg_get_expr(polwithcheck, t.oid) || ')', '')
               || {_COMMENT.format("format('policy %I on %s', polname, t.name)", "p.oid", "pg_policy")},
               format('drop policy %I on %s', polname, t.name)
        from pg_policy p where polrelid = t.oid""",
    "trigger": f"""
        select g.oid, tgname, null, pg_get_triggerdef(g.oid) || {_ENABLING.format("tgenabled", "trigger", "tgname")}
               || {_COMMENT.format("format('trigger %I on %s', tgname, t.name)", "g.oid", "pg_trigger")},
               format('drop trigger %I on %s', tgname, t.name)
        from pg_trigger g where tgrelid = t.oid and not tgisinternal
            and not exists (select from pg_depend where (classid, objid) = (g.tableoid, g.oid) and deptype = 'P')""",
    "rule": f"""
        select oid, rulename, null, pg_get_ruledef(oid) || {_ENABLING.format("ev_enabled", "rule", "rulename")}
               || {_COMMENT.format("format('rule %I on %s', rulename, t.name)", "oid", "pg_rewrite")},
               format('drop rule %I on %s', rulename, t.name)
        from pg_rewrite where ev_class = t.oid and rulename <> '_RETURN'""",
    # Read through JSON, since column lists and row filters came with PostgreSQL 15.
    "publication": """
        select r.oid, pubname, null, format('alter publication %I add table only %s', pubname, t.name) || coalesce(
                   (select case when to_jsonb(r) ->> 'prattrs' is not null then (
                               select ' (' || string_agg(quote_ident(n), ', ') || ')'
                               from jsonb_array_elements_text(j -> 'attnames') n) else '' end
                           || coalesce(' where (' || (j ->> 'rowfilter') || ')', '')
                    from pg_publication_tables v, to_jsonb(v) j
                    where v.pubname = p.pubname and format('%I.%I', schemaname, tablename) = t.name), ''),
               format('alter publication %I drop table only %s', pubname, t.name)
        from pg_publication_rel r join pg_publication p on p.oid = prpubid where prrelid = t.oid""",
    # Other grants on the whole relation follow the `grants` config, as in dbt. A kept view needs those of its owner.
    "grant of": f"""
        select 0, format('%s to %s', what, role), null, format('grant %s on %s to %s%s', what, t.name, role, passing),
               format('revoke %s on %s from %s', what, t.name, role)
        from (select format(' (%I)', attname), attacl from pg_attribute where attrelid = t.oid and not attisdropped
              union all select '', t.relacl) a(columns, acl), aclexplode(acl) g,
        lateral (select g.privilege_type || columns, {GRANTEE},
                        case when g.is_grantable then ' with grant option' end) v(what, role, passing)
        where g.grantee <> t.relowner and (columns <> '' or exists (
            select from pg_depend d join pg_rewrite r on r.oid = d.objid join pg_class c on c.oid = r.ev_class
            where {_DEPENDS_ON_T} and c.relowner <> t.relowner
                and (g.grantee = 0 or pg_has_role(c.relowner, g.grantee, 'usage'))))""",
    # A view or function that reads the relation. It is listed only to learn whether a hook made it, so has no `create`.
    "dependent": f"""
        select distinct coalesce(c.oid, p.oid), coalesce(c.relname, p.proname),
               (select nspname from pg_namespace where oid = coalesce(c.relnamespace, p.pronamespace))
               || '.' || coalesce(c.relname, p.proname), '',
               case when c.oid is null then format('drop routine %s', p.oid::regprocedure)
                    else format('drop %s view %s', case c.relkind when 'm' then 'materialized' end, c.oid::regclass) end
        from pg_depend d
        left join pg_rewrite r on d.classid = 'pg_rewrite'::regclass and r.oid = d.objid and r.rulename = '_RETURN'
        left join pg_class c on c.oid = r.ev_class and c.oid <> t.oid and c.relpersistence <> 't'
        left join pg_proc p on d.classid = 'pg_proc'::regclass and p.oid = d.objid
        where ({_DEPENDS_ON_T} or d.refclassid = 'pg_type'::regclass and d.refobjid = t.reltype)
            and coalesce(c.oid, p.oid) is not null""",
}
_ALL = " union all ".join(
    f"select {rank}, '{kind}', oid::oid, name::text, shape::text, make, remove"
    f" from ({sql}) k(oid, name, shape, make, remove)"
    for rank, (kind, sql) in enumerate(_KINDS.items())
)


class Attachment(NamedTuple):
    kind: str
    oid: int  # 0 for what is no object of its own
    name: str
    shape: str | None  # equal for two that do the same under different names; a dependent's name with its schema
    create: str
    drop: str
    maker: StatementOrigin | None = None  # None for what was made by hand

    def __str__(self) -> str:
        return f"{self.kind} {self.shape if self.kind == 'dependent' else self.name}".strip()

    @property
    def is_own(self) -> bool:
        return self.maker not in (None, "unknown")

    @property
    def identity(self) -> tuple[str, int, str]:
        """It changes when the attachment is dropped and made again."""
        return self.kind, self.oid, self.name

    @property
    def destroy(self) -> str:
        """As `drop`, but that only parts a sequence from its table."""
        if self.kind == "sequence":
            return self.drop.replace("alter", "drop", 1).removesuffix(" owned by none")
        return self.drop

    def is_among(self, others: Iterable[Attachment]) -> bool:
        return any(
            other.kind == self.kind and (other.name == self.name or (self.shape and other.shape == self.shape))
            for other in others
        )


class Attached(NamedTuple):
    all: list[Attachment]
    recorded: list[str] | None  # the project's own. None where no build has left a list, as on a table that dbt built


def has_any(connection: Connection, relation: Relation) -> bool | None:
    """Whether anything depends on it or, the config's indexes aside, is attached to it. None if it does not exist."""
    sql = _HAS_ANY.format(relation=oid(relation), config_index=_CONFIG_INDEX)
    return next((found for (found,) in connection.rows(sql)), None)


def read(connection: Connection, relation: Relation) -> Attached:
    sql = f"""
        select obj_description(t.reltype, 'pg_type'), a.*
        from (select c.*, format('%I.%I', nspname, relname) as name
              from pg_class c join pg_namespace n on n.oid = relnamespace
              where c.oid = {oid(relation)}) t, lateral ({_ALL}) a
        order by 2, a.make like '%FOREIGN KEY%', a.name
    """
    rows = connection.rows(sql)
    comment = (rows[0][0] if rows else None) or ""
    makers = json.loads(comment.removeprefix(_RECORD)) if comment.startswith(_RECORD) else None
    found = [Attachment(*row[2:]) for row in rows]
    recorded = None if makers is None else [name for name, maker in makers.items() if maker != "unknown"]
    return Attached([each._replace(maker=_maker(each, makers)) for each in found], recorded)


def _maker(each: Attachment, makers: Mapping[str, StatementOrigin] | None) -> StatementOrigin | None:
    if each.kind == "index" and re.match(_CONFIG_INDEX, each.name):
        return "model"
    if makers is None:
        maker: StatementOrigin | None = "unknown" if each.kind in (*GUARDS, "index", "constraint") else None
    else:
        maker = makers.get(str(each))
    return None if maker == "unknown" and BY_HAND in each.create else maker


def missing(connection: Connection, relation: Relation, wanted: Sequence[Attachment]) -> list[Attachment]:
    present = read(connection, relation).all if wanted else []
    return [each for each in wanted if not each.is_among(present)]


def record_sql(relation: Relation, attached: Iterable[Attachment]) -> str:
    listed = _RECORD + json.dumps({str(each): each.maker for each in attached if each.maker}, sort_keys=True)
    return f"comment on type {relation.include(database=False).render()} is {literal(listed)}"
