//! Program slicing: what a part of a program depends on, and what depends on it.

mod criterion;
mod extract;
mod graph;
mod listing;
mod search;
mod watch;

use overdub_ir::{Access, Location, Memory, Module, Result, Type, Verbatim, remove_dead_code, verify};

pub use self::criterion::Criterion;
use self::criterion::{Seeds, mismatch, seeds};
use self::graph::{CRITERION, Direction, Graph, draw, ports};
pub use self::listing::Listing;
use self::search::{Visit, in_use, search};

/// What a criterion affects.
#[derive(Clone, Debug)]
pub struct ForwardSlice {
    listing: Listing,
    results: Vec<usize>,
    arguments: Vec<usize>,
}

impl ForwardSlice {
    /// The source, with the affected lines picked out.
    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    /// The places of the results that it may affect.
    pub fn results(&self) -> &[usize] {
        &self.results
    }

    /// The places of the `&mut` arguments whose contents after the call it may affect.
    pub fn arguments(&self) -> &[usize] {
        &self.arguments
    }
}

/// The part of `module` that `criterion` depends on, as a module with the same parameters and as source.
///
/// It returns the chosen results, or the last value of a scalar variable, and otherwise nothing. Failures, IO, writes and
/// endless loops that the criterion doesn't depend on are gone. So where the original succeeds the slice agrees with it,
/// and where the original fails the slice may go on.
pub fn slice_backward(module: &Module, criterion: &Criterion) -> Result<(Module, Listing)> {
    let module = &prepared(module)?;
    let (seeds, entry) = (seeds(module, criterion)?, module.entry());
    if let Criterion::Variable(name) = criterion
        && let Some(watched) = watch::returning_last_value(module, &seeds)
    {
        let (sliced, listing) = slice_backward(&watched, &Criterion::Results)?;
        return Ok((watch::failing_without_value(&sliced, name), listing));
    }
    let (params, results) = (&entry.signature().params, &entry.signature().results);
    let ports_of = |place| ports(params.iter().chain(results), place);
    let returned: Vec<usize> = match *criterion {
        Criterion::Results if results.is_empty() => {
            return Err(mismatch(
                format!("`{}` returns nothing", entry.name()),
                "slice on a `&mut` argument, a variable or a line",
            ));
        }
        Criterion::Result(place) if place >= results.len() => {
            return Err(mismatch(
                format!("`{}` has no result {place}", entry.name()),
                format!("it has {}, counted from zero", results.len()),
            ));
        }
        Criterion::Results => (0..results.len()).collect(),
        Criterion::Result(place) => vec![place],
        _ => Vec::new(),
    };
    let mut entries: Vec<usize> =
        returned.iter().flat_map(|place| ports_of(params.len() + place)).chain([CRITERION]).collect();
    if let Criterion::Argument(param) = criterion {
        let places = param.places(entry)?;
        if !places.iter().any(|&place| is_mutable(&params[place])) {
            let message = format!("nothing in `{}` can affect {param}", entry.name());
            return Err(mismatch(message, "slice forward from it, or backward from a `&mut` argument"));
        }
        entries.extend(places.into_iter().flat_map(ports_of));
    }
    let graphs = graphs(module, &Memory::new(module), &seeds, Direction::Backward);
    let visits = search(&graphs, Direction::Backward, &entries);
    let mut sliced = extract::extract(&graphs, &visits);
    if returned.len() < results.len() {
        sliced = sliced.wrap(params.iter().cloned(), |ir, whole| {
            let all = ir.call(whole, ir.params());
            returned.iter().map(move |&place| all[place])
        });
    }
    verify(&sliced)?;
    Ok((remove_dead_code(&sliced), listing(module, &graphs, &visits, Direction::Backward)))
}

/// The part of `module` that `criterion` may affect. That a failure stops all that follows doesn't count as affecting it.
pub fn slice_forward(module: &Module, criterion: &Criterion) -> Result<ForwardSlice> {
    let module = &prepared(module)?;
    let (seeds, entry, memory) = (seeds(module, criterion)?, module.entry(), Memory::new(module));
    let (params, results) = (&entry.signature().params, &entry.signature().results);
    let ports_of = |place| ports(params.iter().chain(results), place);
    let entries: Vec<usize> = match criterion {
        Criterion::Results | Criterion::Result(_) => {
            return Err(mismatch(
                format!("nothing in `{}` comes after its results", entry.name()),
                "slice backward from them",
            ));
        }
        Criterion::Argument(param) => param.places(entry)?.into_iter().flat_map(ports_of).collect(),
        _ => vec![CRITERION],
    };
    let graphs = graphs(module, &memory, &seeds, Direction::Forward);
    let visits = search(&graphs, Direction::Forward, &entries);
    let is_reached = |port: usize| visits[0].is_reached[graphs[0].ports.exits[port]];
    Ok(ForwardSlice {
        listing: listing(module, &graphs, &visits, Direction::Forward),
        results: (0..results.len()).filter(|place| ports_of(params.len() + place).any(is_reached)).collect(),
        arguments: (0..params.len())
            .filter(|&place| is_mutable(&params[place]) && ports_of(place).any(is_reached))
            .collect(),
    })
}

/// A copy without the regions that were built and never used, whose assignments would count.
fn prepared(module: &Module) -> Result<Module> {
    verify(module)?;
    Ok(module.map(|_, function| function.transform(&mut Verbatim)))
}

fn is_mutable(ty: &Type) -> bool {
    matches!(ty, Type::View(_, Access::Mutable) | Type::Buffer(_))
}

fn graphs<'a>(module: &'a Module, memory: &Memory<'_>, seeds: &[Seeds<'_>], direction: Direction) -> Vec<Graph<'a>> {
    let has_seeds = module.reaching(|id| !seeds[id.index()].is_empty());
    module
        .functions()
        .map(|(id, function)| draw(function, id, memory, direction, &seeds[id.index()], &has_seeds))
        .collect()
}

fn listing(module: &Module, graphs: &[Graph<'_>], visits: &[Visit], direction: Direction) -> Listing {
    let mut chosen: Vec<&Location> = Vec::new();
    for Visit { function, is_reached, .. } in in_use(visits).into_iter().map(|visit| &visits[visit]) {
        let graph = &graphs[function.index()];
        let shown = graph
            .nodes
            .iter()
            .zip(is_reached)
            .filter(|&(_, &is_reached)| is_reached)
            .filter_map(|(node, _)| node.shown);
        chosen.extend(shown.filter_map(|inst| graph.function.location(inst)));
        // A line such as `best = item;` has no instruction.
        for assignment in graph.function.assignments() {
            let has_value = is_reached[graph.value(assignment.value())];
            let owner = graph.uses.owner(graph.uses.region_at(assignment.point()));
            let has_owner = owner.map(|owner| is_reached[graph.inst(owner)]);
            let is_chosen = match direction {
                Direction::Backward => has_value && has_owner != Some(false),
                Direction::Forward => has_value || has_owner == Some(true),
            };
            chosen.extend(assignment.location().filter(|_| is_chosen));
        }
    }
    Listing::new(module, chosen.into_iter())
}
