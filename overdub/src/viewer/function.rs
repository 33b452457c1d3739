//! The page of a compiled function.

use overdub_ir::{Module, Result};
use overdub_jit::{Executable, Options};
use overdub_passes::FusionReport;

use super::listing::{self, Line, MOST_LINES, Sources};
use super::page::{FUNCTION, list, or_null};
use super::{View, loops, sealed};
use crate::contexts::json::Json;
use crate::program::History;
use crate::{Jit, Program, Signature, Untyped};

impl<S> sealed::Sealed for Jit<S> {}
impl<S> sealed::Sealed for Program<S> {}

impl<S> View for Jit<S> {
    fn to_html(&self) -> Result<String> {
        self.compilation().to_html()
    }
}

/// The program as [`jit`](Program::jit) compiles it.
impl<S: Signature> View for Program<S> {
    fn to_html(&self) -> Result<String> {
        let executable = &Executable::compile(&self.module, Options::new())?;
        Compilation { source: Some((&self.module, &self.history, Options::new())), executable }.to_html()
    }
}

/// Machine code, and how it came about.
pub(crate) struct Compilation<'a> {
    /// What was compiled, unless only the code was kept.
    pub source: Option<(&'a Module, &'a History, Options)>,
    pub executable: &'a Executable,
}

struct Stage {
    group: &'static str,
    name: String,
    language: &'static str,
    /// IR has none if it is the same as before, and a back end if it has a message.
    lines: Option<Vec<Line>>,
    message: Option<String>,
}

#[derive(Default)]
struct Stages(Vec<Stage>);

impl Stages {
    fn add_ir(&mut self, group: &'static str, name: &str, module: &Module) {
        let (lines, latest) = (listing::of_module(module), self.0.iter().rev().find_map(|stage| stage.lines.as_ref()));
        let lines = (latest != Some(&lines)).then_some(lines);
        self.0.push(Stage { group, name: name.into(), language: "ir", lines, message: None });
    }

    fn add_code(&mut self, name: &str, code: Result<Vec<Line>>) {
        let message = code.as_ref().err().map(ToString::to_string);
        self.0.push(Stage { group: "Back ends", name: name.into(), language: "assembly", lines: code.ok(), message });
    }
}

impl Compilation<'_> {
    pub fn to_html(&self) -> Result<String> {
        let (mut stages, mut fusions) = (Stages::default(), Vec::new());
        let module = self.source.map_or(self.executable.module(), |source| source.0);
        let applied = self.source.map_or(&[][..], |source| &source.1.0);
        let first = applied.first().map_or(module, |applied| &applied.before);
        stages.add_ir("IR", if self.source.is_some() { "as written" } else { "as compiled" }, first);
        for (step, after) in applied.iter().zip(applied.iter().skip(1).map(|next| &*next.before).chain([module])) {
            stages.add_ir("Your passes", &step.pass, after);
            fusions.extend_from_slice(&step.fusions);
        }
        if let Some((.., options)) = self.source {
            let mut watch = |pass: &str, module: &Module| stages.add_ir("The compiler's passes", pass, module);
            let (outcome, reports) = FusionReport::collect(|| Executable::watch_passes(module, options, &mut watch));
            outcome?;
            fusions.extend(reports);
        }
        stages.add_code("machine code", Ok(listing::of_disassembly(&self.executable.disassembly())));
        let ptx = Program::<Untyped>::from_verified(module.clone()).ptx();
        stages.add_code("PTX", ptx.map(|ptx| listing::of_ptx(&ptx.to_string())));

        let listings = || stages.0.iter().filter_map(|stage| stage.lines.as_ref());
        let sources = Sources::of(listings().flatten().filter_map(|line| line.location.as_ref()));
        let is_cut = listings().any(|lines| lines.len() == MOST_LINES);
        let notice = if is_cut { format!("Listings end after {MOST_LINES} lines.") } else { String::new() };
        let loops = list(loops::describe(first, &fusions, self.executable.loops()).iter().map(|found| {
            let verdicts = found.verdicts.iter().map(|(verdict, reason)| list([Json(verdict), Json(reason)]));
            format!("[{},{}]", sources.place(found.location.as_ref()), list(verdicts))
        }));
        let stages = list(stages.0.iter().map(|Stage { group, name, language, lines, message }| {
            let (lines, message) =
                (or_null(lines.as_ref().map(|lines| sources.listing(lines))), message.as_deref().map(Json));
            format!("[{},{},{},{lines},{}]", Json(group), Json(name), Json(language), or_null(message))
        }));
        let fields = format_args!(r#""sources":{},"stages":{stages},"loops":{loops}"#, sources.to_json());
        Ok(FUNCTION.page(module.entry().name(), &notice, fields))
    }
}
