//! Follows dependences across calls. A callee is searched once for each set of ports that a call enters it by, so what
//! one call needs doesn't spread to the others.

use std::collections::{BTreeSet, HashMap};

use overdub_ir::FunctionId;

use super::graph::{Direction, Graph, Node, Role};

/// Past this many visits of one function, calls share a visit by every port. It bounds the time and the code.
const MOST_VISITS: usize = 64;

/// One function, as entered by one set of ports.
pub(super) struct Visit {
    pub function: FunctionId,
    pub is_reached: Vec<bool>,
    /// For each call in the graph, the visit that it makes.
    pub callees: Vec<Option<usize>>,
    /// The visits and calls that have made this one.
    callers: Vec<(usize, usize)>,
}

struct Search<'a> {
    graphs: &'a [Graph<'a>],
    visits: Vec<Visit>,
    /// For each function, its visits by the ports that they enter by.
    known: Vec<HashMap<Vec<bool>, usize>>,
    pending: Vec<(usize, Node)>,
    /// The visits and calls that have gained a port.
    waiting: BTreeSet<(usize, usize)>,
}

/// The visits that entering the entry by `ports` leads to, its own first.
pub(super) fn search(graphs: &[Graph<'_>], direction: Direction, ports: &[usize]) -> Vec<Visit> {
    let known = graphs.iter().map(|_| HashMap::new()).collect();
    let mut search = Search { graphs, visits: Vec::new(), known, pending: Vec::new(), waiting: BTreeSet::new() };
    search.visit(FunctionId::ENTRY, (0..graphs[0].ports.entries.len()).map(|port| ports.contains(&port)).collect());
    loop {
        while let Some((visit, node)) = search.pending.pop() {
            search.reach(visit, node);
        }
        // In this order a call tends to have all its ports before it is entered.
        let next =
            if direction == Direction::Backward { search.waiting.pop_last() } else { search.waiting.pop_first() };
        let Some((visit, call)) = next else { return search.visits };
        search.enter(visit, call);
    }
}

/// The visits that the first one still makes, directly or not. Others were outgrown.
pub(super) fn in_use(visits: &[Visit]) -> Vec<usize> {
    let (mut used, mut is_used, mut next) = (vec![0], vec![false; visits.len()], 0);
    is_used[0] = true;
    while let Some(&visit) = used.get(next) {
        used.extend(
            visits[visit].callees.iter().flatten().filter(|&&callee| !std::mem::replace(&mut is_used[callee], true)),
        );
        next += 1;
    }
    used
}

impl Search<'_> {
    fn visit(&mut self, function: FunctionId, mut ports: Vec<bool>) -> usize {
        let (graph, known) = (&self.graphs[function.index()], &mut self.known[function.index()]);
        if known.len() >= MOST_VISITS && !known.contains_key(&ports) {
            ports.fill(true);
        }
        *known.entry(ports).or_insert_with_key(|ports| {
            let visit = self.visits.len();
            let entered = graph.ports.entries.iter().zip(ports).filter(|&(_, &is_entered)| is_entered);
            self.pending.extend(entered.map(|(&node, _)| (visit, node)));
            let (is_reached, callees) = (vec![false; graph.nodes.len()], vec![None; graph.calls.len()]);
            self.visits.push(Visit { function, is_reached, callees, callers: Vec::new() });
            visit
        })
    }

    fn graph(&self, visit: usize) -> &Graph<'_> {
        &self.graphs[self.visits[visit].function.index()]
    }

    fn reach(&mut self, visit: usize, node: Node) {
        if std::mem::replace(&mut self.visits[visit].is_reached[node], true) {
            return;
        }
        let data = &self.graphs[self.visits[visit].function.index()].nodes[node];
        self.pending.extend(data.next.iter().map(|&next| (visit, next)));
        match data.role {
            Role::Inner => {}
            Role::Call(call) => drop(self.waiting.insert((visit, call))),
            Role::Exit(port) => {
                let exits = self.visits[visit]
                    .callers
                    .iter()
                    .map(|&(caller, call)| (caller, self.graph(caller).calls[call].ports.exits[port]));
                let exits: Vec<_> = exits.collect();
                self.pending.extend(exits);
            }
        }
    }

    fn enter(&mut self, caller: usize, call: usize) {
        let site = &self.graphs[self.visits[caller].function.index()].calls[call];
        let ports = site.ports.entries.iter().map(|&node| self.visits[caller].is_reached[node]).collect();
        let callee = self.visit(site.callee, ports);
        if self.visits[caller].callees[call].replace(callee) != Some(callee) {
            self.visits[callee].callers.push((caller, call));
            let exits = self.graphs[site.callee.index()].ports.exits.iter().zip(&site.ports.exits);
            self.pending.extend(
                exits.filter(|&(&inner, _)| self.visits[callee].is_reached[inner]).map(|(_, &outer)| (caller, outer)),
            );
        }
    }
}
