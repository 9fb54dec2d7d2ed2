//! What is known of a shell at one point of a command. Copies are cheap, as every branch takes one.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use crate::Start;
use crate::syntax::Node;

pub const MAX_NAMES: usize = 128;
const MAX_VALUE: usize = 16 * 1024;

/// `None` is unknown.
pub type MaybeFolder = Option<Rc<Path>>;

#[derive(Clone, PartialEq, Eq)]
pub enum Value {
    Text(Rc<str>),
    Unset,
    Unknown,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Variable {
    pub value: Value,
    pub exported: bool,
}

const UNKNOWN: Variable = Variable { value: Value::Unknown, exported: false };

/// A function's body; `None` if branches disagree on it.
#[derive(Clone)]
pub struct Function(pub Option<Rc<Node>>);

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }
}

impl Eq for Function {}

type ByName<T> = Rc<BTreeMap<Rc<str>, T>>;

#[derive(Clone, Default, PartialEq)]
pub struct Shell {
    pub cwd: MaybeFolder,
    pub previous_cwd: MaybeFolder,
    /// The known top of the `pushd` stack.
    pub pushd_stack: Rc<Vec<MaybeFolder>>,
    /// `$1` and on, if their number is known.
    pub arguments: Option<Rc<[Value]>>,
    pub functions: ByName<Function>,
    variables: ByName<Variable>,
    /// A name that is not in `variables` still has its value from the start.
    inherits: bool,
}

impl Shell {
    pub fn new(start: &Start) -> Self {
        Self { cwd: Some(start.cwd.into()), inherits: true, ..Self::default() }
    }

    /// The cost of comparing or changing a copy.
    pub fn size(&self) -> usize {
        self.variables.len() + self.functions.len() + self.pushd_stack.len()
    }

    /// A variable that the command itself has set.
    pub fn assigned(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name)
    }

    pub fn get(&self, name: &str, start: &Start) -> Value {
        let path = |path: Option<&Path>| path.and_then(Path::to_str).map_or(Value::Unknown, |p| Value::Text(p.into()));
        if let Some(variable) = self.assigned(name) {
            return variable.value.clone();
        }
        match (name, name.parse::<usize>(), &self.arguments) {
            ("PWD", ..) => path(self.cwd.as_deref()),
            ("OLDPWD", ..) => path(self.previous_cwd.as_deref()),
            ("HOME", ..) => path(Some(start.home)),
            (_, Ok(number @ 1..), Some(arguments)) => arguments.get(number - 1).cloned().unwrap_or(Value::Unset),
            _ if !self.inherits || name == "_" || !name.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                Value::Unknown
            }
            _ => (start.variable)(name).map_or(Value::Unset, |text| Value::Text(text.into())),
        }
    }

    pub fn set(&mut self, name: &str, value: Value) {
        let value = if matches!(&value, Value::Text(text) if text.len() > MAX_VALUE) { Value::Unknown } else { value };
        let exported = self.assigned(name).is_some_and(|variable| variable.exported);
        self.restore(name, Some(Variable { value, exported }));
    }

    pub fn export(&mut self, name: &str) {
        if let Some(variable) = Rc::make_mut(&mut self.variables).get_mut(name) {
            variable.exported = true;
        }
    }

    /// Puts back what `assigned` returned.
    pub fn restore(&mut self, name: &str, variable: Option<Variable>) {
        if self.variables.len() >= MAX_NAMES {
            self.forget_variables();
        }
        let variables = Rc::make_mut(&mut self.variables);
        match variable {
            Some(variable) => variables.insert(name.into(), variable),
            None => variables.remove(name),
        };
    }

    /// Call after code that cannot be read. HOME is assumed unchanged, or every `source` would make `~` unknown.
    pub fn forget_variables(&mut self) {
        let defaulted = ["HOME", "PWD", "OLDPWD", "IFS"].into_iter().filter(|name| self.assigned(name).is_some());
        self.variables = Rc::new(defaulted.map(|name| (name.into(), UNKNOWN)).collect());
        self.inherits = false;
    }

    pub fn forget_everything(&mut self) {
        self.forget_variables();
        (self.cwd, self.previous_cwd, self.pushd_stack, self.arguments) = Default::default();
    }

    pub fn enter(&mut self, folder: MaybeFolder) {
        self.previous_cwd = std::mem::replace(&mut self.cwd, folder);
    }

    /// A new shell process, started from this one.
    pub fn child(&self) -> Self {
        let inherit = |(name, variable): (&Rc<str>, &Variable)| {
            (name.clone(), if variable.exported { variable.clone() } else { UNKNOWN })
        };
        let variables = Rc::new(self.variables.iter().map(inherit).collect());
        Self { cwd: self.cwd.clone(), variables, inherits: self.inherits, ..Self::default() }
    }

    /// Keeps what both agree on.
    fn merge(self, other: Self) -> Self {
        Self {
            cwd: agreed(self.cwd, other.cwd),
            previous_cwd: agreed(self.previous_cwd, other.previous_cwd),
            pushd_stack: agreed(self.pushd_stack, other.pushd_stack),
            arguments: agreed(self.arguments, other.arguments),
            functions: merge_names(self.functions, &other.functions, &Function(None)),
            variables: merge_names(self.variables, &other.variables, &UNKNOWN),
            inherits: self.inherits && other.inherits,
        }
    }
}

fn agreed<T: PartialEq + Default>(one: T, other: T) -> T {
    if one == other { one } else { T::default() }
}

fn merge_names<T: Clone + Eq>(one: ByName<T>, other: &ByName<T>, unknown: &T) -> ByName<T> {
    if one == *other {
        return one;
    }
    let merge = |(name, value): (&Rc<str>, &T)| {
        (name.clone(), if one.get(name) == other.get(name) { value } else { unknown }.clone())
    };
    Rc::new(one.iter().chain(other.iter()).map(merge).collect())
}

/// The shell where two branches meet. `None` is a branch that never gets there.
pub fn merge_branches(one: Option<Shell>, other: Option<Shell>) -> Option<Shell> {
    match (one, other) {
        (Some(one), Some(other)) => Some(if one == other { one } else { one.merge(other) }),
        (one, other) => one.or(other),
    }
}

/// The shell after a command succeeds, and after it fails. `None` if that cannot happen, as after `exit`.
#[derive(Default)]
pub struct Outcome {
    pub ok: Option<Shell>,
    pub failed: Option<Shell>,
}

impl Outcome {
    pub fn ok(shell: Shell) -> Self {
        Self { ok: Some(shell), failed: None }
    }

    pub fn failed(shell: Shell) -> Self {
        Self { ok: None, failed: Some(shell) }
    }

    pub fn any(shell: impl Into<Option<Shell>>) -> Self {
        let shell = shell.into();
        Self { ok: shell.clone(), failed: shell }
    }

    pub fn or(self, other: Self) -> Self {
        Self { ok: merge_branches(self.ok, other.ok), failed: merge_branches(self.failed, other.failed) }
    }

    pub fn negated(self) -> Self {
        Self { ok: self.failed, failed: self.ok }
    }

    pub fn merged(self) -> Option<Shell> {
        merge_branches(self.ok, self.failed)
    }

    pub fn shells(&mut self) -> impl Iterator<Item = &mut Shell> {
        self.ok.iter_mut().chain(&mut self.failed)
    }
}
