//! Lines of code, each with the line of the user's source that it came from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use overdub_ir::{Function, Location, Module, Point, Source};

use super::page::{list, or_null};
use crate::Disassembly;
use crate::contexts::json::Json;

/// A listing is cut after this many lines.
pub const MOST_LINES: usize = 20_000;

#[derive(PartialEq)]
pub struct Line {
    pub text: String,
    pub location: Option<Location>,
    /// The variables that get its results.
    pub note: Option<String>,
}

impl Line {
    fn new(text: impl Into<String>, location: Option<&Location>) -> Line {
        Line { text: text.into(), location: location.cloned(), note: None }
    }
}

/// The module's text, without its version line.
pub fn of_module(module: &Module) -> Vec<Line> {
    let mut insts =
        module.functions().flat_map(|(_, function)| function.walk(function.body()).map(move |inst| (function, inst)));
    let mut functions = module.functions().map(|(_, function)| function);
    // The location of each op whose regions are open. Its `yield` and its braces count as its own.
    let mut open: Vec<Option<&Location>> = Vec::new();
    let variables = |function: &Function, point| {
        let defined = match point {
            Point::Start(region) => function.params(region),
            Point::After(inst) => function.results(inst),
        };
        let own = function.assignments_at(point).iter().filter(|assignment| defined.contains(&assignment.value()));
        let names: Vec<&str> = own.map(|assignment| assignment.name()).collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let text = format!("{module:#}");
    let lines = text.lines().skip(2).map(|text| {
        let mut line = Line::new(text, None);
        let location = match text.trim_start() {
            "}" => open.pop().flatten(),
            code if code.starts_with("yield ") || code.starts_with("} else") => open.last().copied().flatten(),
            _ if text.starts_with("fn ") => {
                line.note = functions.next().and_then(|function| variables(function, Point::Start(function.body())));
                open.push(None);
                None
            }
            _ if !text.starts_with(' ') => None,
            _ => insts.next().and_then(|(function, inst)| {
                line.note = variables(function, Point::After(inst));
                open.extend((!function.op(inst).regions().is_empty()).then(|| function.location(inst)));
                function.location(inst)
            }),
        };
        Line { location: location.cloned(), ..line }
    });
    lines.take(MOST_LINES).collect()
}

pub fn of_disassembly(disassembly: &Disassembly) -> Vec<Line> {
    let routines = disassembly.routines().iter().flat_map(|routine| {
        let instructions = routine.instructions().iter().map(|instruction| {
            Line::new(format!("{:6x}:  {}", instruction.offset(), instruction.text()), instruction.location())
        });
        [Line::new("", None), Line::new(format!("; {}", routine.name()), None)].into_iter().chain(instructions)
    });
    routines.skip(1).take(MOST_LINES).collect()
}

/// PTX, in which `.file` numbers the files, and each `.loc` places the instructions after it.
pub fn of_ptx(ptx: &str) -> Vec<Line> {
    let files: HashMap<&str, Arc<Source>> = ptx
        .lines()
        .filter_map(|line| line.trim().strip_prefix(".file")?.trim().split_once(char::is_whitespace))
        .map(|(number, path)| (number, Source::new(path.trim().trim_matches('"'), 1, "")))
        .collect();
    let mut location = None;
    let lines = ptx.lines().filter_map(|text| {
        let mut words = text.split_whitespace();
        match words.next() {
            Some(".loc") => {
                let place =
                    words.next().and_then(|file| files.get(file)).zip(words.next().and_then(|line| line.parse().ok()));
                location = place.filter(|&(_, line)| line > 0).map(|(source, line)| Location::new(source, line, 1, 1));
                return None;
            }
            _ if text == "}" => location = None,
            _ => {}
        }
        let is_instruction = text.ends_with(';') && !text.trim_start().starts_with('.');
        Some(Line::new(text.replace('\t', "  "), location.as_ref().filter(|_| is_instruction)))
    });
    lines.take(MOST_LINES).collect()
}

/// The lines of the user's source, numbered for the page.
pub struct Sources<'a>(BTreeMap<(&'a str, u32), (usize, &'a str)>);

impl<'a> Sources<'a> {
    /// All the text that these locations are in, and their own lines where no text was kept.
    pub fn of(locations: impl Iterator<Item = &'a Location>) -> Sources<'a> {
        let (mut lines, mut seen, mut files) = (BTreeMap::new(), HashSet::new(), HashMap::new());
        for location in locations {
            let rank = files.len();
            files.entry(location.file()).or_insert(rank);
            if seen.insert(Arc::as_ptr(location.source())) {
                lines.extend(location.source().lines().map(|(number, text)| ((location.file(), number), (0, text))));
            }
            lines.entry((location.file(), location.line())).or_insert((0, "// The text of this line wasn't kept."));
        }
        let mut in_order: Vec<_> = lines.iter_mut().collect();
        in_order.sort_by_key(|((file, _), _)| files[file]);
        in_order.into_iter().zip(0..).for_each(|((_, line), place)| line.0 = place);
        Sources(lines)
    }

    pub fn place(&self, location: Option<&Location>) -> String {
        or_null(location.and_then(|location| self.0.get(&(location.file(), location.line())).map(|line| line.0)))
    }

    pub fn to_json(&self) -> String {
        let mut lines: Vec<_> = self.0.iter().collect();
        lines.sort_by_key(|(_, line)| line.0);
        list(lines.into_iter().map(|((file, number), (_, text))| format!("[{},{number},{}]", Json(file), Json(text))))
    }

    pub fn listing(&self, lines: &[Line]) -> String {
        list(lines.iter().map(|Line { text, location, note }| {
            let (place, column) = (self.place(location.as_ref()), location.as_ref().map_or(0, Location::column));
            format!("[{},{place},{column},{}]", Json(text), or_null(note.as_deref().map(Json)))
        }))
    }
}
