//! Random edits and demands, against a model that computes everything from scratch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, channel};

use fastrand::Rng;
use overdub::graph::{Graph, Operator};

use super::{picture, ran};

type Function = fn(i64, i64, i64) -> Option<i64>;

/// Few distinct values, so that many runs come out equal. The last fails on some of them.
const FUNCTIONS: [Function; 3] =
    [|a, b, c| Some((a + 2 * b + c) % 5), |a, b, c| Some(a.max(b).min(c)), |a, b, c| (a + c).checked_rem(b)];

#[derive(Clone, PartialEq)]
enum Modelled {
    Input(i64),
    /// A function, its attribute, and its inputs.
    Computed((usize, i64), [String; 2]),
}

#[derive(Clone, Default)]
struct Model {
    nodes: BTreeMap<String, Modelled>,
    /// The operands of each node's last good run since it got its operator.
    last_runs: BTreeMap<String, [i64; 2]>,
}

impl Model {
    fn inputs(&self, name: &str) -> &[String] {
        if let Modelled::Computed(_, inputs) = &self.nodes[name] { inputs } else { &[] }
    }

    fn ancestors(&self, name: &str) -> BTreeSet<String> {
        let (mut found, mut open) = (BTreeSet::new(), self.inputs(name).to_vec());
        while let Some(name) = open.pop() {
            open.extend(self.inputs(&name).iter().filter(|_| !found.contains(&name)).cloned());
            found.insert(name);
        }
        found
    }

    fn put(&mut self, name: &str, node: Modelled) {
        let operator =
            |node: &Modelled| if let Modelled::Computed(operator, _) = node { Some(*operator) } else { None };
        if self.nodes.get(name).and_then(operator) != operator(&node) {
            self.last_runs.remove(name);
        }
        self.nodes.insert(name.into(), node);
    }

    fn rewire(&mut self, name: &str, old: &str, new: &str) {
        if let Some(Modelled::Computed(_, inputs)) = self.nodes.get_mut(name) {
            inputs.iter_mut().filter(|input| *input == old).for_each(|input| *input = new.into());
        }
    }

    fn redirect(&mut self, old: &str, new: &str) {
        let block = self.ancestors(new);
        for name in self.nodes.clone().into_keys().filter(|name| name != new && !block.contains(name)) {
            self.rewire(&name, old, new);
        }
    }

    fn is_sound(&self) -> bool {
        self.nodes.keys().all(|name| self.inputs(name).iter().all(|input| self.nodes.contains_key(input)))
            && self.nodes.keys().all(|name| !self.ancestors(name).contains(name))
    }

    /// The value from scratch. `needed` gets the nodes whose operands aren't those of their last run.
    fn value(&mut self, name: &str, known: &mut BTreeMap<String, i64>, needed: &mut Vec<String>) -> Option<i64> {
        let value = match self.nodes[name].clone() {
            _ if known.contains_key(name) => known[name],
            Modelled::Input(value) => value,
            Modelled::Computed((function, attribute), [a, b]) => {
                let operands = [self.value(&a, known, needed)?, self.value(&b, known, needed)?];
                needed.extend((self.last_runs.get(name) != Some(&operands)).then(|| name.into()));
                let value = FUNCTIONS[function](operands[0], operands[1], attribute)?;
                self.last_runs.insert(name.into(), operands);
                value
            }
        };
        known.insert(name.into(), value);
        Some(value)
    }
}

struct Trial {
    graph: Graph,
    model: Model,
    operators: Vec<Operator>,
    /// A message for each time that an operator's closure really runs.
    calls: Receiver<()>,
    rng: Rng,
}

impl Trial {
    fn new(seed: u64) -> Trial {
        let (sender, calls) = channel();
        let operators = FUNCTIONS.iter().map(|&function| {
            let sender = sender.clone();
            Operator::new("f", move |a: i64, b: i64, c: i64| sender.send(()).ok().and(function(a, b, c)).ok_or("zero"))
        });
        let (mut graph, mut model) = (Graph::new(), Model::default());
        for name in ["a", "b", "c"] {
            graph.input(name, 1_i64).unwrap();
            model.put(name, Modelled::Input(1));
        }
        Trial { graph, model, operators: operators.collect(), calls, rng: Rng::with_seed(seed) }
    }

    fn pick(&mut self) -> String {
        self.rng.choice(self.model.nodes.keys()).unwrap().clone()
    }

    /// Returns whether the edit was made.
    fn edit(&mut self, new: &str) -> bool {
        let [name, a, b] = [(); 3].map(|()| self.pick());
        let (function, number) = (self.rng.usize(..FUNCTIONS.len()), self.rng.i64(0..4));
        let operator = self.operators[function].with("c", number);
        let computed = |a: &String| Modelled::Computed((function, number), [a.clone(), b.clone()]);
        let (before, graph, mut model) = (picture(&self.graph), &mut self.graph, self.model.clone());
        let outcome = match (self.rng.u8(..12), model.nodes[&name].clone()) {
            (0 | 1, _) => (model.put(new, computed(&a)), graph.add(new, &operator, [&a, &b]).map(drop)).1,
            (2, _) => (model.put(&name, computed(&a)), graph.replace(&name, &operator, [&a, &b])).1,
            (3, Modelled::Computed(_, [old, _])) => (model.rewire(&name, &old, &a), graph.rewire(&name, &old, &a)).1,
            (4, Modelled::Computed((function, _), inputs)) => {
                model.put(&name, Modelled::Computed((function, number), inputs));
                graph.set_attribute(&name, "c", number)
            }
            (5, _) => (model.redirect(&name, &a), graph.redirect(&name, &a)).1,
            (6, _) => {
                model.put(new, computed(&name));
                model.redirect(&name, new);
                graph.insert_after(&name, new, &operator, [&name, &b]).map(drop)
            }
            (7 | 8, _) if model.nodes.len() > 3 => (model.nodes.remove(&name), graph.remove([&name])).1,
            (9, _) => (model.put(&name, Modelled::Input(number)), graph.pin(&name, number)).1,
            _ => {
                let inputs: Vec<_> = model.nodes.keys().filter(|name| model.inputs(name).is_empty()).cloned().collect();
                let input = self.rng.choice(inputs).unwrap();
                (model.put(&input, Modelled::Input(number)), graph.set(&input, number)).1
            }
        };
        assert_eq!(outcome.is_ok(), model.is_sound(), "{outcome:?}");
        match outcome {
            Ok(()) => self.model = model,
            Err(_) => assert_eq!(picture(&self.graph), before),
        }
        outcome.is_ok()
    }

    /// Returns whether it gave a value, and how many operators ran.
    fn demand(&mut self) -> (bool, usize) {
        let (name, mut needed) = (self.pick(), Vec::new());
        let expected = self.model.value(&name, &mut BTreeMap::new(), &mut needed);
        assert_eq!(self.graph.demand::<i64>(&name).ok(), expected);
        assert_eq!(ran(&mut self.graph), needed);
        assert_eq!(self.calls.try_iter().count(), needed.len());
        (expected.is_some(), needed.len())
    }
}

/// `OVERDUB_SEEDS=0..10000` runs more.
#[test]
fn values_are_right_and_nothing_runs_needlessly() {
    let (mut refused, mut failed, mut runs) = (0, 0, 0);
    for seed in crate::support::seeds(30) {
        println!("seed {seed}");
        let mut trial = Trial::new(seed);
        for step in 0..70 {
            refused += usize::from(!trial.edit(&format!("n{step}")));
            for _ in 0..trial.rng.usize(..3) {
                let (has_value, count) = trial.demand();
                (failed, runs) = (failed + usize::from(!has_value), runs + count);
            }
        }
    }
    assert!(refused > 50 && failed > 50 && runs > 1000, "{refused} refused, {failed} failed, {runs} runs");
}
