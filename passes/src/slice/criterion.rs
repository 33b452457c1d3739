use std::collections::HashSet;

use overdub_ir::{Assignment, Error, ErrorKind, Function, FunctionId, Inst, Location, Module, Op, Result};

use crate::Param;

/// What a slice starts from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Criterion {
    /// All that the function returns.
    Results,
    /// One result, from zero. A tuple or struct has one for each scalar in it.
    Result(usize),
    /// Forward, an argument with all that it points to. Backward, what a `&mut` argument holds after the call.
    Argument(Param),
    /// Every value that a variable gets. It is the entry's variable if it has one of that name, and otherwise the
    /// callees'. Write `callee::name` to choose.
    Variable(String),
    /// All that happens on a line of the entry's file.
    Line(u32),
    /// The same in the file whose path ends as given.
    LineIn(String, u32),
}

impl Criterion {
    /// An argument, by its place or its name.
    pub fn argument(param: impl Into<Param>) -> Criterion {
        Criterion::Argument(param.into())
    }

    /// A variable, by its name.
    pub fn variable(name: &str) -> Criterion {
        Criterion::Variable(name.into())
    }
}

/// The places in one function that a variable or a line stands for.
#[derive(Default)]
pub(super) struct Seeds<'a> {
    pub insts: Vec<Inst>,
    pub assignments: Vec<&'a Assignment>,
}

impl Seeds<'_> {
    pub fn is_empty(&self) -> bool {
        self.insts.is_empty() && self.assignments.is_empty()
    }
}

pub(super) fn mismatch(message: String, help: impl Into<String>) -> Error {
    Error::new(ErrorKind::Mismatch, message).with_help(help)
}

/// The locations of all that `function` does. A drop is left out, since nobody wrote it.
pub(super) fn locations(function: &Function) -> impl Iterator<Item = &Location> {
    let written = function.walk(function.body()).filter(|&inst| !matches!(function.op(inst), Op::Drop(_)));
    function
        .assignments()
        .iter()
        .filter_map(Assignment::location)
        .chain(written.filter_map(|inst| function.location(inst)))
}

/// For each function, by index, the seeds of `criterion`.
pub(super) fn seeds<'a>(module: &'a Module, criterion: &Criterion) -> Result<Vec<Seeds<'a>>> {
    match criterion {
        Criterion::Variable(name) => of_variable(module, name),
        Criterion::Line(line) => of_line(module, locations(module.entry()).next().map_or("", Location::file), *line),
        Criterion::LineIn(file, line) => of_line(module, file, *line),
        _ => Ok(module.functions().map(|_| Seeds::default()).collect()),
    }
}

fn of_variable<'a>(module: &'a Module, path: &str) -> Result<Vec<Seeds<'a>>> {
    let (owner, name) = path.rsplit_once("::").map_or((None, path), |(owner, name)| (Some(owner), name));
    let named =
        |function: &'a Function| function.assignments().iter().filter(move |assignment| assignment.name() == name);
    let is_in_entry = named(module.entry()).next().is_some();
    let is_meant = |id, function: &Function| match owner {
        Some(owner) => function.name().strip_suffix(owner).is_some_and(|path| path.is_empty() || path.ends_with("::")),
        None => id == FunctionId::ENTRY || !is_in_entry,
    };
    let of_function = |(id, function)| Seeds {
        insts: Vec::new(),
        assignments: named(function).filter(|_| is_meant(id, function)).collect(),
    };
    let seeds: Vec<Seeds<'a>> = module.functions().map(of_function).collect();
    if seeds.iter().all(Seeds::is_empty) {
        let mut seen = HashSet::new();
        let names = module.functions().flat_map(|(_, function)| function.assignments()).map(Assignment::name);
        let mut names: Vec<String> = names.filter(|name| seen.insert(*name)).map(|name| format!("`{name}`")).collect();
        names.sort_unstable();
        let help =
            if names.is_empty() { "it has no named variables".into() } else { format!("it has {}", names.join(", ")) };
        let message = format!("`{}` has no variable `{path}`", module.entry().name());
        return Err(Error::new(ErrorKind::NotFound, message).with_help(help));
    }
    Ok(seeds)
}

fn of_line<'a>(module: &'a Module, file: &str, line: u32) -> Result<Vec<Seeds<'a>>> {
    let is_in_file = |location: &Location| std::path::Path::new(location.file()).ends_with(file);
    let is_meant =
        |location: Option<&Location>| location.is_some_and(|location| location.line() == line && is_in_file(location));
    let of_function = |(_, function): (_, &'a Function)| Seeds {
        insts: function
            .walk(function.body())
            .filter(|&inst| !matches!(function.op(inst), Op::Drop(_)) && is_meant(function.location(inst)))
            .collect(),
        assignments: function.assignments().iter().filter(|assignment| is_meant(assignment.location())).collect(),
    };
    let seeds: Vec<Seeds<'a>> = module.functions().map(of_function).collect();
    if seeds.iter().all(Seeds::is_empty) {
        let known =
            module.functions().flat_map(|(_, function)| locations(function)).filter(|location| is_in_file(location));
        let nearest = known.map(Location::line).min_by_key(|known| (known.abs_diff(line), *known));
        let help = nearest.map_or("none of its code is in that file".into(), |nearest| {
            format!("the nearest line with code is {nearest}")
        });
        return Err(mismatch(format!("`{}` does nothing on line {line} of {file}", module.entry().name()), help));
    }
    Ok(seeds)
}
