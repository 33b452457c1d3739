//! Module to text. Values are numbered in order of appearance, so the text doesn't depend on how the module was built.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::{Quoted, TEXT_VERSION, is_word_char};
use crate::types::Commas;
use crate::{Assignment, Callee, Function, Host, Inst, Location, Module, Op, Overflow, Point, Region, Value};

/// `{:#}` leaves out source locations and the names of variables.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "overdub-ir {TEXT_VERSION}")?;
        let mut taken = HashSet::new();
        let functions: Vec<String> = self.functions().map(|(_, function)| label(function.name(), &mut taken)).collect();
        let mut hosts = HashMap::new();
        for op in
            self.functions().flat_map(|(_, function)| function.walk(function.body()).map(|inst| function.op(inst)))
        {
            if let Op::Call(Callee::Host(host), _) = op
                && !hosts.contains_key(host)
            {
                let label = label(host.name(), &mut taken);
                let effects: Vec<String> = host.effects().iter_names().map(|(name, _)| name.to_lowercase()).collect();
                write!(f, "\nhost {label}{} effects({})", host.signature(), Commas(&effects))?;
                if !host.consumed().is_empty() {
                    write!(f, " consumes({})", Commas(host.consumed()))?;
                }
                writeln!(f)?;
                hosts.insert(host, label);
            }
        }
        for (id, function) in self.functions() {
            write!(f, "\nfn {}", functions[id.index()])?;
            Printer { f, function, functions: &functions, hosts: &hosts, numbers: HashMap::new(), file: None }
                .function()?;
        }
        Ok(())
    }
}

/// `@name`, with `#` and a number after a name that is taken.
fn label(name: &str, taken: &mut HashSet<String>) -> String {
    let base = format!("@{}", word_or_quoted(name));
    let label = if taken.contains(&base) { format!("{base}#{}", taken.len()) } else { base };
    taken.insert(label.clone());
    label
}

fn word_or_quoted(name: &str) -> String {
    let is_word = !name.is_empty() && name.chars().all(is_word_char) && !name.contains('-');
    if is_word { name.to_owned() } else { Quoted(name).to_string() }
}

struct Printer<'a, 'f> {
    f: &'a mut fmt::Formatter<'f>,
    function: &'a Function,
    functions: &'a [String],
    hosts: &'a HashMap<&'a Host, String>,
    numbers: HashMap<Value, usize>,
    /// The file of the location printed last.
    file: Option<&'a str>,
}

impl<'a> Printer<'a, '_> {
    fn name(&mut self, value: Value) -> String {
        let next = self.numbers.len();
        format!("%{}", self.numbers.entry(value).or_insert(next))
    }

    fn names(&mut self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    /// `location` after `prefix`, unless locations are left out.
    fn location(&mut self, prefix: &str, location: Option<&'a Location>) -> String {
        let Some(location) = location.filter(|_| !self.f.alternate()) else { return String::new() };
        let is_new_file = self.file.replace(location.file()) != Some(location.file());
        let file = if is_new_file { format!("{}:", Quoted(location.file())) } else { String::new() };
        format!("{prefix}{file}{}:{}", location.line(), location.column())
    }

    /// The assignments at `point`. Like locations, they belong to the source.
    fn assignments(&self, point: Point) -> &'a [Assignment] {
        if self.f.alternate() { &[] } else { self.function.assignments_at(point) }
    }

    fn variable(&mut self, assignment: &'a Assignment) -> String {
        format!(" as {}{}", word_or_quoted(assignment.name()), self.location("@", assignment.location()))
    }

    /// The variables that get `value` at `point`, where it is defined.
    fn variables(&mut self, value: Value, point: Point) -> String {
        let own = self.assignments(point).iter().filter(|assignment| assignment.value() == value);
        own.map(|assignment| self.variable(assignment)).collect()
    }

    /// A line for each assignment at `point` whose value is not among those `defined` there.
    fn assignment_lines(&mut self, point: Point, defined: &[Value], indent: usize) -> fmt::Result {
        for assignment in self.assignments(point).iter().filter(|assignment| !defined.contains(&assignment.value())) {
            let (value, variable) = (self.name(assignment.value()), self.variable(assignment));
            writeln!(self.f, "{:indent$}{value}{variable}", "")?;
        }
        Ok(())
    }

    fn params(&mut self, region: Region) -> fmt::Result {
        let function = self.function;
        let params: Vec<_> = function
            .params(region)
            .iter()
            .map(|&param| {
                format!("{}: {}{}", self.name(param), function.ty(param), self.variables(param, Point::Start(region)))
            })
            .collect();
        write!(self.f, "({})", Commas(&params))
    }

    fn function(&mut self) -> fmt::Result {
        self.params(self.function.body())?;
        write!(self.f, " -> ({})", Commas(&self.function.signature().results))?;
        self.block(self.function.body(), 0)?;
        writeln!(self.f)
    }

    fn block(&mut self, region: Region, indent: usize) -> fmt::Result {
        writeln!(self.f, " {{")?;
        self.assignment_lines(Point::Start(region), self.function.params(region), indent + 2)?;
        for &inst in self.function.insts(region) {
            self.inst(inst, indent + 2)?;
            self.assignment_lines(Point::After(inst), self.function.results(inst), indent + 2)?;
        }
        if !self.function.yields(region).is_empty() {
            let yields = self.names(self.function.yields(region));
            writeln!(self.f, "{:indent$}  yield {yields}", "")?;
        }
        write!(self.f, "{:indent$}}}", "")
    }

    fn inst(&mut self, inst: Inst, indent: usize) -> fmt::Result {
        let function = self.function;
        let op = function.op(inst);
        let results = function
            .results(inst)
            .iter()
            .map(|&result| self.name(result) + &self.variables(result, Point::After(inst)));
        let results = results.collect::<Vec<_>>().join(", ");
        let equals = if results.is_empty() { "" } else { " = " };
        let checked = if function.overflow(inst) == Overflow::Fail { ".checked" } else { "" };
        write!(self.f, "{:indent$}{results}{equals}{}{checked}", "", op.name())?;
        match op {
            Op::Const(literal) => write!(self.f, " {literal:?}")?,
            Op::Cast(_, to) => write!(self.f, " {to}")?,
            Op::Placeholder(ty) => write!(self.f, " {ty}")?,
            Op::Field(_, field) => write!(self.f, " {field}")?,
            Op::Part(_, _, field, count) => write!(self.f, " {field} {count}")?,
            Op::Data(data) => write!(self.f, " {} ({})", data.element(), Commas(&data.scalars().collect::<Vec<_>>()))?,
            Op::Assert(_, message) => write!(self.f, " {}", Quoted(message))?,
            Op::Call(Callee::Host(host), _) => write!(self.f, " {}", self.hosts[host])?,
            Op::Call(Callee::Function(callee), _) => {
                write!(self.f, " {}", self.functions.get(callee.id().index()).map_or("@?", |label| label))?
            }
            _ => {}
        }
        let operands = self.names(&op.operands());
        if !operands.is_empty() {
            write!(self.f, " {operands}")?;
        }
        let location = self.location(" at ", function.location(inst));
        self.f.write_str(&location)?;
        for (place, region) in op.regions().into_iter().enumerate() {
            if place > 0 {
                write!(self.f, " else")?;
            }
            if !function.params(region).is_empty() {
                write!(self.f, " ")?;
                self.params(region)?;
            }
            self.block(region, indent)?;
        }
        writeln!(self.f)
    }
}
