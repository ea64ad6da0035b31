//! What the host asks about tables: their columns and traits, turns and rights. It also changes their types.

use jsonmill_sdk::connector::{Abilities, Retyping, TableColumn, TableFacts};
use jsonmill_sdk::{Error, Result, Type};
use postgres::Client;
use postgres::error::SqlState;
use postgres::types::Type as SqlType;

use crate::errors::failed;

/// PostgreSQL's own limit for a table.
const MOST_COLUMNS: usize = 1600;

pub fn abilities() -> Abilities {
    let mut abilities = Abilities::default();
    abilities.keeps_ledger = true;
    abilities.rejects_rows = true;
    abilities.most_columns = Some(MOST_COLUMNS);
    // Every table has these system columns.
    abilities.reserved_columns =
        ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"].map(str::to_owned).to_vec();
    abilities
}

/// A domain counts as the type that it is made from, also within another domain or an array.
const COLUMNS: &str = "WITH RECURSIVE layer (place, name, type, modifier, brackets, depth) AS (
        SELECT attnum, attname::text, atttypid, atttypmod, '', 0 FROM pg_attribute
        WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    UNION ALL
        SELECT place, name, domain.typbasetype, domain.typtypmod,
            brackets || CASE WHEN domain.oid = type THEN '' ELSE '[]' END, depth + 1
        FROM layer JOIN pg_type AS own ON own.oid = type
        JOIN pg_type AS domain ON domain.oid = CASE own.typtype WHEN 'd' THEN own.oid ELSE own.typelem END
        WHERE domain.typtype = 'd')
    SELECT DISTINCT ON (place) name, format_type(type, modifier) || brackets FROM layer ORDER BY place, depth DESC";

/// A table that doesn't exist has none.
pub fn columns(client: &mut Client, table: &str) -> Result<Vec<TableColumn>> {
    let rows = client.query_typed(COLUMNS, &[(&table, SqlType::TEXT)]).map_err(failed)?;
    Ok(rows.iter().map(|row| TableColumn { name: row.get(0), declared: row.get(1) }).collect())
}

/// `IF NOT EXISTS` would need the right to create one even if it exists.
pub fn create_schema(client: &mut Client, name: &str) -> Result<()> {
    if ask(client, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", name)? {
        return Ok(());
    }
    client.batch_execute(&format!("CREATE SCHEMA \"{}\"", name.replace('"', "\"\""))).map_err(failed)
}

/// The schema of the table `$1`, or the one in which it would be made.
const SCHEMA: &str = "coalesce(
    (SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = to_regclass($1)),
    CASE cardinality(parse_ident($1)) WHEN 1 THEN current_schema() ELSE (parse_ident($1))[1] END)";

/// The number of the lock for a table's name, the same with and without its schema.
fn turn_number() -> String {
    format!(
        "hashtextextended(concat_ws(' ', 'jsonmill turn', {SCHEMA}, (parse_ident($1))[cardinality(parse_ident($1))]), 0)"
    )
}

fn ask(client: &mut Client, query: &str, name: &str) -> Result<bool> {
    let row = client.query_typed_one(query, &[(&name, SqlType::TEXT)]).map_err(failed)?;
    row.try_get(0).map_err(failed)
}

/// The lock belongs to the transaction, so it holds behind a pooler too.
pub fn take_turn(client: &mut Client, name: &str) -> Result<()> {
    let query = format!("SELECT pg_advisory_xact_lock({})", turn_number());
    match client.query_typed(&query, &[(&name, SqlType::TEXT)]) {
        Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
            Err(Error::transient(format!("another load of {name} is still running")))
        }
        taken => taken.map(drop).map_err(failed),
    }
}

pub fn try_turn(client: &mut Client, name: &str) -> Result<bool> {
    ask(client, &format!("SELECT pg_try_advisory_xact_lock({})", turn_number()), name)
}

pub fn may_fill(client: &mut Client, table: &str) -> Result<bool> {
    // A list of privileges would ask for any one of them. A schema that is missing is made before any table.
    let query = format!(
        "SELECT CASE WHEN to_regclass($1) IS NULL
            THEN coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = {SCHEMA}), true)
            ELSE has_table_privilege(to_regclass($1), 'SELECT') AND has_table_privilege(to_regclass($1), 'INSERT')
                AND has_table_privilege(to_regclass($1), 'DELETE') END"
    );
    ask(client, &query, table)
}

/// Each row is a kind of fact, a text, and for a collation its SQL.
const FACTS: &str = r"WITH own AS (SELECT * FROM pg_class WHERE oid = to_regclass($1)),
    own_column AS (SELECT pg_attribute.* FROM own JOIN pg_attribute ON attrelid = own.oid WHERE attnum > 0 AND NOT attisdropped),
    own_constraint AS (SELECT pg_constraint.* FROM own JOIN pg_constraint ON conrelid = own.oid),
    key AS (SELECT part.* FROM own_constraint, unnest(conkey) WITH ORDINALITY AS part (attnum, place) WHERE contype = 'p'),
    addition (words) AS (
        SELECT CASE relkind WHEN 'p' THEN 'its partitions' ELSE 'its definition, which is no plain table''s' END FROM own WHERE relkind <> 'r'
        UNION SELECT 'its place in `' || inhparent::regclass || '`' FROM own JOIN pg_inherits ON inhrelid = own.oid
        UNION SELECT 'its row security' FROM own WHERE relrowsecurity
        UNION SELECT 'its storage settings' FROM own WHERE reloptions IS NOT NULL OR relpersistence <> 'p' OR reltablespace <> 0
        UNION SELECT 'its replica identity' FROM own WHERE relkind = 'r' AND relreplident <> 'd'
        UNION SELECT 'its owner `' || pg_get_userbyid(relowner) || '`' FROM own WHERE pg_get_userbyid(relowner) <> current_user
        UNION SELECT 'the grant of ' || privilege_type || ' to `' || CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END || '`'
            FROM own, aclexplode(relacl) WHERE grantee <> relowner
        UNION SELECT 'the grants on `' || attname || '`' FROM own_column WHERE cardinality(attacl) > 0
        UNION SELECT 'the default of `' || attname || '`' FROM own_column WHERE atthasdef OR attidentity <> ''
        UNION SELECT 'NOT NULL on `' || attname || '`' FROM own_column WHERE attnotnull AND attnum NOT IN (SELECT attnum FROM key)
        UNION SELECT 'the constraint `' || conname || '`' FROM own_constraint WHERE contype IN ('c', 'u', 'x')
        UNION SELECT 'the index `' || index.relname || '`' FROM own JOIN pg_index ON indrelid = own.oid JOIN pg_class AS index ON index.oid = indexrelid
            WHERE index.relname NOT LIKE '\_jsonmill\_%' AND indexrelid NOT IN (SELECT conindid FROM own_constraint)
        UNION SELECT 'the trigger `' || tgname || '`' FROM own JOIN pg_trigger ON tgrelid = own.oid WHERE NOT tgisinternal
        UNION SELECT 'the policy `' || polname || '`' FROM own JOIN pg_policy ON polrelid = own.oid
        UNION SELECT 'the rule `' || rulename || '`' FROM own JOIN pg_rewrite ON ev_class = own.oid WHERE relkind = 'r'
        UNION SELECT 'the statistics `' || stxname || '`' FROM own JOIN pg_statistic_ext ON stxrelid = own.oid
        UNION SELECT 'its place in the publication `' || pubname || '`'
            FROM own JOIN pg_publication_rel ON prrelid = own.oid JOIN pg_publication ON pg_publication.oid = prpubid
        UNION SELECT 'its comments' FROM own JOIN pg_description ON objoid = own.oid AND classoid = 'pg_class'::regclass)
    (SELECT 'key', attname::text, '' FROM key JOIN own_column USING (attnum) ORDER BY place)
    UNION ALL (SELECT 'addition', words, '' FROM addition ORDER BY words)
    UNION ALL SELECT DISTINCT 'referred', relname::text, '' FROM own_constraint JOIN pg_class ON pg_class.oid = confrelid
    UNION ALL SELECT DISTINCT 'referrer', other.relname::text, ''
        FROM own JOIN pg_constraint ON confrelid = own.oid JOIN pg_class AS other ON other.oid = conrelid WHERE conrelid <> own.oid
    UNION ALL SELECT 'collation', attname::text, collnamespace::regnamespace || '.' || quote_ident(collname)
        FROM own_column JOIN pg_collation ON pg_collation.oid = attcollation WHERE NOT collisdeterministic";

pub fn inspect(client: &mut Client, table: &str) -> Result<TableFacts> {
    let mut facts = TableFacts::default();
    for row in client.query_typed(FACTS, &[(&table, SqlType::TEXT)]).map_err(failed)? {
        let text: String = row.try_get(1).map_err(failed)?;
        match row.try_get(0).map_err(failed)? {
            "key" => facts.key.push(text),
            "referred" => facts.referred.push(text),
            "referrer" => facts.referrers.push(text),
            "collation" => {
                facts.collations.insert(text, row.try_get(2).map_err(failed)?);
            }
            _ => facts.additions.push(text),
        }
    }
    Ok(facts)
}

/// A column's values as the text that jsonmill would write for them.
fn text_of(column: &str, column_type: Type) -> String {
    match column_type {
        Type::Date => format!("to_char({column}, 'YYYY-MM-DD')"),
        Type::Timestamp => {
            format!(
                r#"rtrim(rtrim(to_char({column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US'), '0'), '.') || 'Z'"#
            )
        }
        Type::Json => format!("{column} #>> '{{}}'"),
        _ => format!("{column}::text"),
    }
}

pub fn retype(client: &mut Client, table: &str, retyping: &Retyping) -> Result<()> {
    let column = &retyping.column.name;
    let declared = &retyping.column.declared;
    let text = text_of(column, retyping.from);
    let converted = match (retyping.from, retyping.to) {
        // The plain casts would go by the session's time zone.
        (Type::Date, Type::Timestamp) => format!("{column}::timestamp AT TIME ZONE 'UTC'"),
        (Type::Timestamp, Type::Date) => format!("({column} AT TIME ZONE 'UTC')::date"),
        (Type::Date | Type::Timestamp, Type::Json) => format!("to_jsonb({text})"),
        (_, Type::Json) => format!("to_jsonb({column})"),
        // An integer's text can't be `7.0`.
        (_, Type::Integer) => format!("({text})::numeric::{declared}"),
        // By way of text, since the cast of a float to `numeric` keeps only 15 digits.
        _ => format!("({text})::{declared}"),
    };
    client
        .batch_execute(&format!(
            "ALTER TABLE {table} ALTER COLUMN {column} TYPE {declared} USING {converted}"
        ))
        .map_err(failed)
}

/// Going back to the savepoint makes the constraints deferred again.
pub fn check_deferred(client: &mut Client) -> Result<()> {
    let check = "SAVEPOINT deferred; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO SAVEPOINT deferred; RELEASE SAVEPOINT deferred";
    client.batch_execute(check).map_err(failed)
}
