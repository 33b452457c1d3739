//! A slice as the user's source.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use overdub_ir::{Location, Module, Source};

use super::criterion::locations;

/// The source of a program, with the lines of a slice picked out.
///
/// `Display` marks them with `>`, and [`ansi`](Self::ansi) dims the others.
#[derive(Clone, Debug)]
pub struct Listing {
    /// By file and first line.
    sources: BTreeMap<(String, u32), Arc<Source>>,
    /// For each file and line with code, whether any of it is in the slice.
    code: BTreeMap<(String, u32), bool>,
}

impl Listing {
    pub(super) fn new<'a>(module: &Module, chosen: impl Iterator<Item = &'a Location>) -> Listing {
        let (mut sources, mut code, mut seen) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for location in module.functions().flat_map(|(_, function)| locations(function)) {
            code.insert((location.file().to_owned(), location.line()), false);
            if let Some((first, _)) =
                seen.insert(Arc::as_ptr(location.source())).then(|| location.source().lines().next()).flatten()
            {
                sources.insert((location.file().to_owned(), first), location.source().clone());
            }
        }
        code.extend(chosen.map(|location| ((location.file().to_owned(), location.line()), true)));
        Listing { sources, code }
    }

    /// The file and number of each line that has code in the slice, in order.
    pub fn lines(&self) -> impl Iterator<Item = (&str, u32)> {
        self.code.iter().filter(|&(_, &is_chosen)| is_chosen).map(|((file, line), _)| (file.as_str(), *line))
    }

    /// The listing for a terminal, with the lines outside the slice dimmed.
    pub fn ansi(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| self.write(f, [("\x1b[2m", "\x1b[0m"), ("", "")]))
    }

    /// `styles` is what surrounds a line outside the slice, and one in it.
    fn write(&self, f: &mut fmt::Formatter<'_>, styles: [(&str, &str); 2]) -> fmt::Result {
        let width = self.code.keys().map(|(_, line)| line.saturating_add(1).to_string().len()).max().unwrap_or(1);
        if self.sources.is_empty() {
            return self.lines().try_for_each(|(file, line)| writeln!(f, "{file}:{line}"));
        }
        for ((file, first), source) in &self.sources {
            writeln!(f, "--> {file}:{first}")?;
            for ((number, text), is_lit) in source.lines().zip(self.lit(source)) {
                let (before, after) = styles[usize::from(is_lit)];
                writeln!(f, "{before}{}{after}", format!("{number:width$} | {text}").trim_end())?;
            }
        }
        Ok(())
    }

    /// Which lines of `source` to show. A line with no code of its own, such as a brace, follows the block it belongs to.
    fn lit(&self, source: &Source) -> Vec<bool> {
        let texts: Vec<&str> = source.lines().map(|(_, text)| text).collect();
        let code: Vec<Option<bool>> =
            source.lines().map(|(line, _)| self.code.get(&(source.file().to_owned(), line)).copied()).collect();
        let indent = |line: usize| texts[line].len() - texts[line].trim_start().len();
        let is_remark = |line: usize| {
            texts[line].trim().is_empty()
                || ["//", "#["].iter().any(|start| texts[line].trim_start().starts_with(start))
        };
        // For each line, the line that opens the block that it is in or closes.
        let (mut openers, mut open) = (vec![None; texts.len()], Vec::new());
        for line in (0..texts.len()).filter(|&line| !is_remark(line)) {
            let closes = texts[line].trim_start().starts_with(['}', ')', ']']);
            while open.pop_if(|&mut last| indent(last) >= indent(line) + usize::from(closes)).is_some() {}
            openers[line] = open.last().copied();
            open.push(line);
        }
        let mut lit: Vec<bool> = code.iter().map(|&code| code == Some(true)).collect();
        for line in (0..texts.len()).rev() {
            if let Some(opener) = openers[line].filter(|_| lit[line]) {
                lit[opener] = true;
            }
        }
        for line in (0..texts.len()).filter(|&line| code[line].is_none()) {
            let opens = texts[line].trim_end().ends_with('{') && !texts[line].trim_start().starts_with('}');
            lit[line] |= !opens && openers[line].is_some_and(|opener| lit[opener]);
        }
        lit
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, [("  ", ""), ("> ", "")])
    }
}
