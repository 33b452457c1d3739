//! Module to text. Values are numbered in order of appearance, so the text doesn't depend on how the module was built.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::{Quoted, TEXT_VERSION, is_word_char};
use crate::types::Commas;
use crate::{Callee, Function, Host, Inst, Module, Op, Overflow, Region, Value};

/// `{:#}` leaves out source locations.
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
                writeln!(f, "\nhost {label}{} effects({})", host.signature(), Commas(&effects))?;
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
    let is_word = !name.is_empty() && name.chars().all(is_word_char) && !name.contains('-');
    let base = if is_word { format!("@{name}") } else { format!("@{}", Quoted(name)) };
    let label = if taken.contains(&base) { format!("{base}#{}", taken.len()) } else { base };
    taken.insert(label.clone());
    label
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

impl Printer<'_, '_> {
    fn name(&mut self, value: Value) -> String {
        let next = self.numbers.len();
        format!("%{}", self.numbers.entry(value).or_insert(next))
    }

    fn names(&mut self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn params(&mut self, region: Region) -> fmt::Result {
        let function = self.function;
        let params: Vec<_> = function
            .params(region)
            .iter()
            .map(|&param| format!("{}: {}", self.name(param), function.ty(param)))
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
        for &inst in self.function.insts(region) {
            self.inst(inst, indent + 2)?;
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
        let results = self.names(function.results(inst));
        let equals = if results.is_empty() { "" } else { " = " };
        let checked = if function.overflow(inst) == Overflow::Fail { ".checked" } else { "" };
        write!(self.f, "{:indent$}{results}{equals}{}{checked}", "", op.name())?;
        match op {
            Op::Const(literal) => write!(self.f, " {literal:?}")?,
            Op::Cast(_, to) => write!(self.f, " {to}")?,
            Op::Placeholder(ty) => write!(self.f, " {ty}")?,
            Op::Field(_, field) => write!(self.f, " {field}")?,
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
        if let Some(location) = function.location(inst).filter(|_| !self.f.alternate()) {
            write!(self.f, " at ")?;
            if self.file.replace(location.file()) != Some(location.file()) {
                write!(self.f, "{}:", Quoted(location.file()))?;
            }
            write!(self.f, "{}:{}", location.line(), location.column())?;
        }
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
