//! What became of each loop of the source: fused or not, and vector code or not.

use overdub_ir::{Location, Module, Op};
use overdub_jit::LoopReport;
use overdub_passes::FusionReport;

/// A loop, with verdicts and their reasons. A verdict is a key of `VERDICTS` in `function.js`.
pub struct Loop {
    pub location: Option<Location>,
    pub verdicts: Vec<(&'static str, String)>,
}

/// The loops of `first`, and any that passes have made of it.
pub fn describe(first: &Module, fusions: &[FusionReport], reports: &[LoopReport]) -> Vec<Loop> {
    let written = first.functions().flat_map(|(_, function)| {
        let is_loop = move |&inst: &_| matches!(function.op(inst), Op::For { .. } | Op::Loop { .. });
        function.walk(function.body()).filter(is_loop).map(|inst| function.location(inst))
    });
    let mut locations: Vec<Option<&Location>> = written.chain(reports.iter().map(LoopReport::location)).collect();
    locations.sort_by_key(|location| location.map(|location| (location.file(), location.line(), location.column())));
    locations.dedup();
    let describe = |&location: &Option<&Location>| {
        let mut hosts = joined_into(location, fusions).map(|host| vector_verdicts(host, reports));
        let mut verdicts = hosts.find(|verdicts| !verdicts.is_empty()).unwrap_or_default();
        let fusions = fusion_verdicts(location, fusions);
        if verdicts.is_empty() && fusions.iter().all(|(verdict, _)| *verdict != "fused") {
            verdicts.push(("removed", "a pass unrolled it, or left nothing for it to do".into()));
        } else if fusions.is_empty() && locations.len() > 1 {
            verdicts.push(("not fused", "it is not one of two counted loops in a row".into()));
        }
        verdicts.extend(fusions);
        let mut seen = std::collections::HashSet::new();
        verdicts.retain(|verdict| seen.insert(verdict.clone()));
        Loop { location: location.cloned(), verdicts }
    };
    locations.iter().map(describe).collect()
}

/// A loop, the one that it was fused with, and so on. Fused loops have the location, and so the report, of the first.
fn joined_into<'a>(
    location: Option<&'a Location>,
    fusions: &'a [FusionReport],
) -> impl Iterator<Item = Option<&'a Location>> {
    let earlier = |later: &Option<&Location>| {
        let is_it = |fusion: &&FusionReport| fusion.obstacle().is_none() && fusion.loops()[1] == *later;
        fusions.iter().find(is_it).map(|fusion| fusion.loops()[0])
    };
    // Two copies of one loop have one location.
    std::iter::successors(Some(location), earlier).take(fusions.len() + 1)
}

fn line_of(location: Option<&Location>) -> String {
    location.map_or("a loop with no source".into(), |location| format!("line {}", location.line()))
}

fn vector_verdicts(location: Option<&Location>, reports: &[LoopReport]) -> Vec<(&'static str, String)> {
    let reason = |obstacle: &overdub_jit::Obstacle| match obstacle.location() {
        Some(cause) if Some(cause.line()) != location.map(Location::line) => {
            format!("{} (line {})", obstacle.reason(), cause.line())
        }
        _ => obstacle.reason().into(),
    };
    let verdict = |report: &LoopReport| match report.obstacle() {
        Some(obstacle) => ("scalar", reason(obstacle)),
        None => {
            let text = report.to_string();
            let width =
                text.lines().next().and_then(|line| line.rsplit_once("vector code: ")).map_or("", |parts| parts.1);
            let branches =
                report.scalar_branches().iter().map(|branch| format!("; one branch is scalar: {}", reason(branch)));
            ("vector", [width.to_owned()].into_iter().chain(branches).collect())
        }
    };
    reports.iter().filter(|report| report.location() == location).map(verdict).collect()
}

/// One verdict for each neighbour. Several passes may have tried, so it is any success, or else the first refusal.
fn fusion_verdicts(location: Option<&Location>, fusions: &[FusionReport]) -> Vec<(&'static str, String)> {
    let mut own: Vec<&FusionReport> = fusions.iter().filter(|fusion| fusion.loops().contains(&location)).collect();
    own.sort_by_key(|fusion| fusion.obstacle().is_some());
    let mut neighbours = Vec::new();
    let verdicts = own.into_iter().filter_map(|fusion| {
        let [first, second] = fusion.loops();
        let other = if first == location { second } else { first };
        (!neighbours.contains(&other)).then(|| neighbours.push(other))?;
        Some(match fusion.obstacle() {
            None => ("fused", format!("with {}", line_of(other))),
            Some(obstacle) => ("not fused", format!("with {}: {obstacle}", line_of(other))),
        })
    });
    verdicts.collect()
}
