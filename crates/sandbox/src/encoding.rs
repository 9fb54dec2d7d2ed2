//! A plan as bytes.
//!
//! ```text
//! "relay-plan" VERSION backend:u8 elsewhere:u8 program:path count:u64 (access:u8 path)*
//! path = length:u64 bytes
//! ```
//!
//! Numbers are little-endian. Every length comes before its data, so a file that was cut short never
//! decodes into a plan with fewer rules.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Access, Backend, Plan, Rule};

const MAGIC: &[u8] = b"relay-plan";
const VERSION: u8 = 1;

// The position in these tables is the byte in the file.
const BACKENDS: [Option<Backend>; 4] =
    [None, Some(Backend::Namespace), Some(Backend::Landlock), Some(Backend::Seatbelt)];
const ACCESSES: [Access; 3] = [Access::Hidden, Access::Read, Access::Write];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    NotAPlan,
    Version(u8),
    Truncated,
    Damaged,
}

impl fmt::Display for DecodeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAPlan => formatter.write_str("it is not a plan"),
            Self::Version(found) => write!(formatter, "it has format {found}, and this launcher reads {VERSION}"),
            Self::Truncated => formatter.write_str("it is cut short"),
            Self::Damaged => formatter.write_str("it is damaged"),
        }
    }
}

impl std::error::Error for DecodeError {}

impl Plan {
    pub fn encode(&self) -> Vec<u8> {
        self.encode_for(&self.program)
    }

    /// Encodes the plan with another program, without cloning the rules.
    pub fn encode_for(&self, program: &Path) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend([VERSION, code(&BACKENDS, self.backend), code(&ACCESSES, self.elsewhere)]);
        put_path(&mut bytes, program);
        bytes.extend((self.rules.len() as u64).to_le_bytes());
        for rule in &self.rules {
            bytes.push(code(&ACCESSES, rule.access));
            put_path(&mut bytes, &rule.path);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader(bytes);
        if reader.take(MAGIC.len())? != MAGIC {
            return Err(DecodeError::NotAPlan);
        }
        match reader.byte()? {
            VERSION => {}
            other => return Err(DecodeError::Version(other)),
        }
        let backend = reader.one_of(&BACKENDS)?;
        let elsewhere = reader.one_of(&ACCESSES)?;
        let program = reader.path()?;
        let rules = (0..reader.length()?)
            .map(|_| Ok(Rule { access: reader.one_of(&ACCESSES)?, path: reader.path()? }))
            .collect::<Result<_, _>>()?;
        if !reader.0.is_empty() {
            return Err(DecodeError::Damaged);
        }
        Ok(Self { backend, program, elsewhere, rules })
    }

    /// Whether the bytes start as a plan does. It may still be damaged, or of another version.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }
}

/// A value that its table lacks gets a byte that does not decode.
fn code<T: PartialEq>(table: &[T], value: T) -> u8 {
    table.iter().position(|entry| *entry == value).map_or(u8::MAX, |position| position as u8)
}

fn put_path(bytes: &mut Vec<u8>, path: &Path) {
    let path = path.as_os_str().as_encoded_bytes();
    bytes.extend((path.len() as u64).to_le_bytes());
    bytes.extend(path);
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..length).ok_or(DecodeError::Truncated)
    }

    fn byte(&mut self) -> Result<u8, DecodeError> {
        self.0.split_off_first().copied().ok_or(DecodeError::Truncated)
    }

    fn one_of<T: Copy>(&mut self, table: &[T]) -> Result<T, DecodeError> {
        table.get(usize::from(self.byte()?)).copied().ok_or(DecodeError::Damaged)
    }

    fn length(&mut self) -> Result<usize, DecodeError> {
        let (number, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        usize::try_from(u64::from_le_bytes(*number)).map_err(|_| DecodeError::Damaged)
    }

    fn path(&mut self) -> Result<PathBuf, DecodeError> {
        let length = self.length()?;
        path_from(self.take(length)?).ok_or(DecodeError::Damaged)
    }
}

#[cfg(unix)]
fn path_from(bytes: &[u8]) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    Some(std::ffi::OsStr::from_bytes(bytes).into())
}

/// No launcher runs here, so a path that is not Unicode need not come back.
#[cfg(not(unix))]
fn path_from(bytes: &[u8]) -> Option<PathBuf> {
    str::from_utf8(bytes).ok().map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn any_path() -> impl Strategy<Value = PathBuf> {
        let highest = if cfg!(unix) { u8::MAX } else { 0x7f };
        vec(0..=highest, 0..24).prop_map(|bytes| path_from(&bytes).unwrap())
    }

    fn any_plan() -> impl Strategy<Value = Plan> {
        let rule = (any_path(), select(&ACCESSES[..])).prop_map(|(path, access)| Rule { path, access });
        (select(&BACKENDS[..]), any_path(), select(&ACCESSES[..]), vec(rule, 0..6))
            .prop_map(|(backend, program, elsewhere, rules)| Plan { backend, program, elsewhere, rules })
    }

    proptest! {
        #[test]
        fn a_plan_comes_back_unchanged(plan in any_plan()) {
            prop_assert_eq!(Plan::decode(&plan.encode()), Ok(plan));
        }

        #[test]
        fn no_prefix_of_a_plan_decodes(plan in any_plan()) {
            let bytes = plan.encode();
            for length in 0..bytes.len() {
                prop_assert_eq!(Plan::decode(&bytes[..length]), Err(DecodeError::Truncated));
            }
        }

        #[test]
        fn a_changed_byte_never_panics(plan in any_plan(), at: prop::sample::Index, byte: u8) {
            let mut bytes = plan.encode();
            *at.get_mut(&mut bytes) = byte;
            if let Ok(decoded) = Plan::decode(&bytes) {
                prop_assert_eq!(decoded.encode(), bytes);
            }
        }
    }

    #[test]
    fn other_versions_other_files_and_trailing_bytes_are_refused() {
        let plan = Plan { backend: None, program: "/bin/sh".into(), elsewhere: Access::Read, rules: Vec::new() };
        let mut newer = plan.encode();
        newer[MAGIC.len()] = VERSION + 1;
        assert_eq!(Plan::decode(&newer), Err(DecodeError::Version(VERSION + 1)));
        assert_eq!(Plan::decode(b"#!/bin/sh\nexit 0\n"), Err(DecodeError::NotAPlan));
        assert_eq!(Plan::decode(&[plan.encode(), vec![0]].concat()), Err(DecodeError::Damaged));
    }
}
