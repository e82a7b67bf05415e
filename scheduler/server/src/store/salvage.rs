//! Reading a table whose pages may be damaged.
//!
//! A scan in the order of the key stops at the first bad page. The rows beyond it are reached by seeking
//! to keys ever further on, and then reading backwards to the damage and onwards from there.

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::damage::is_damage;

pub(super) type Row = Vec<Value>;

pub(super) struct Table {
    pub name: String,
    /// Those of the key come first.
    pub columns: Vec<String>,
    pub key_length: usize,
}

/// Rows that could not be read, by the keys on either side. `None` is the table's end.
pub(super) struct Gap {
    pub after: Option<Row>,
    pub before: Option<Row>,
}

impl Table {
    /// The tables of a sound database.
    pub fn all(db: &Connection) -> Result<Vec<Table>> {
        let mut names =
            db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")?;
        let mut columns =
            db.prepare("SELECT name, pk > 0 FROM pragma_table_info(?) ORDER BY pk = 0, pk, cid")?;
        let tables = names.query_and_then([], |row| {
            let name: String = row.get(0)?;
            let found: Vec<(String, bool)> =
                columns.query_map([&name], |row| row.try_into())?.collect::<Result<_, _>>()?;
            let key_length = found.iter().filter(|(_, is_key)| *is_key).count().max(1);
            Ok(Table { name, key_length, columns: found.into_iter().map(|(name, _)| name).collect() })
        })?;
        tables.collect()
    }

    /// Gives `take` each row that can be read.
    pub fn salvage(&self, db: &Connection, mut take: impl FnMut(Row) -> Result<()>) -> Result<Vec<Gap>> {
        let (mut gaps, mut from, mut last) = (Vec::new(), Vec::new(), None);
        loop {
            let is_whole = self.scan(db, ">", &from, |row| {
                last = Some(self.key(&row));
                take(row).map(|()| true)
            })?;
            if is_whole {
                return Ok(gaps);
            }
            let Some(landing) = self.beyond_damage(db, last.as_deref(), &from)? else {
                gaps.push(Gap { after: last, before: None });
                return Ok(gaps);
            };
            let mut before = landing.clone();
            self.scan(db, "<=", &landing, |row| {
                if Some(self.key(&row)) == last {
                    return Ok(false);
                }
                before = self.key(&row);
                take(row).map(|()| true)
            })?;
            gaps.push(Gap { after: last.replace(landing.clone()), before: Some(before) });
            // Keys out of order could otherwise lead round in a circle.
            if gaps.len() > 10_000 {
                return Ok(gaps);
            }
            from = landing;
        }
    }

    pub fn key(&self, row: &Row) -> Row {
        row[..self.key_length].to_vec()
    }

    /// The key of a readable row after `last`: a near one if there is any, and else the table's last.
    fn beyond_damage(&self, db: &Connection, last: Option<&[Value]>, from: &[Value]) -> Result<Option<Row>> {
        let mut seeks = Vec::new();
        for (index, value) in last.unwrap_or_default().iter().enumerate().rev() {
            let with = |value| (">", [&last.unwrap_or_default()[..index], &[value]].concat());
            seeks.push(with(value.clone()));
            if let Value::Integer(number) = value {
                seeks.extend((0..62).map(|power| with(Value::Integer(number.saturating_add(1 << power)))));
            }
        }
        for (side, seek) in seeks.into_iter().chain([("<=", Vec::new())]) {
            let mut found = None;
            self.scan(db, side, &seek, |row| {
                found = Some(self.key(&row));
                Ok(false)
            })?;
            if let Some(key) = found.filter(|key| Some(&**key) != last && key != from) {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Reads away from `bound`, which may be the first part of a key or nothing, while `each` wants more.
    /// Returns false if it met damage.
    fn scan(
        &self,
        db: &Connection,
        side: &str,
        bound: &[Value],
        mut each: impl FnMut(Row) -> Result<bool>,
    ) -> Result<bool> {
        let quoted: Vec<_> = self.columns.iter().map(|name| format!("\"{name}\"")).collect();
        let direction = if side == ">" { "" } else { " DESC" };
        let order: Vec<_> =
            quoted[..self.key_length].iter().map(|name| format!("{name}{direction}")).collect();
        let filter = match bound.len() {
            0 => String::new(),
            parts => format!("WHERE ({}) {side} ({})", quoted[..parts].join(","), vec!["?"; parts].join(",")),
        };
        let sql =
            format!("SELECT {} FROM {} {filter} ORDER BY {}", quoted.join(","), self.name, order.join(","));
        // If this fails, the table's own definition is among the damage.
        let Ok(mut query) = db.prepare_cached(&sql) else { return Ok(false) };
        let mut rows = query.query(params_from_iter(bound))?;
        loop {
            let row = rows.next().and_then(|row| {
                row.map(|row| (0..quoted.len()).map(|index| row.get(index)).collect()).transpose()
            });
            match row {
                Ok(Some(row)) => {
                    if !each(row)? {
                        return Ok(true);
                    }
                }
                Ok(None) => return Ok(true),
                Err(rusqlite::Error::FromSqlConversionFailure(..)) => return Ok(false),
                Err(error) => {
                    let error = error.into();
                    return if is_damage(&error) { Ok(false) } else { Err(error) };
                }
            }
        }
    }
}
