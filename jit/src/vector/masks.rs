//! Logic on masks, which sees through constants, and what a mask says about selects.

use super::graph::{Graph, LaneOp, Logic, Node, NodeId, Relation};

impl Graph {
    pub fn mask(&mut self, holds: bool) -> NodeId {
        self.constant(holds.into())
    }

    /// What every lane of `mask` is, if that is a constant.
    pub fn truth(&self, mask: NodeId) -> Option<bool> {
        let Node { op: LaneOp::CompareInt { relation: Relation::Ne, .. }, args } = self.node(mask) else { return None };
        match [0, 1].map(|place| self.node(args[place]).op) {
            [LaneOp::Splat(a), LaneOp::Splat(b)] => Some(a != b),
            _ => None,
        }
    }

    pub fn not(&mut self, mask: NodeId) -> NodeId {
        match self.node(mask) {
            Node { op: LaneOp::MaskNot, args } => args[0],
            _ if let Some(holds) = self.truth(mask) => self.mask(!holds),
            _ => self.add(LaneOp::MaskNot, [mask]),
        }
    }

    pub fn and(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.connect(Logic::And, a, b)
    }

    pub fn or(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.connect(Logic::Or, a, b)
    }

    fn connect(&mut self, logic: Logic, a: NodeId, b: NodeId) -> NodeId {
        let folded = [(a, b), (b, a)].into_iter().find_map(|(constant, other)| {
            Some(if self.truth(constant)? == (logic == Logic::Or) { constant } else { other })
        });
        folded.unwrap_or_else(|| self.add(LaneOp::Mask(logic), [a, b]))
    }

    pub fn select(&mut self, mask: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        match self.truth(mask) {
            Some(false) => otherwise,
            None if then != otherwise => self.add(LaneOp::Select, [mask, then, otherwise]),
            _ => then,
        }
    }

    /// A node that equals `value` in the lanes of `mask`, without the selects that the mask decides.
    pub fn given(&self, mask: NodeId, mut value: NodeId) -> NodeId {
        /// Bounds the search, since conditions share their parts.
        const MOST_FACTS: usize = 64;
        let (mut facts, mut followed) = (vec![(mask, true)], 0);
        while let Some(&(fact, holds)) = facts.get(followed).filter(|_| followed < MOST_FACTS) {
            let Node { op, args } = self.node(fact);
            match (op, holds) {
                (LaneOp::MaskNot, _) => facts.push((args[0], !holds)),
                (LaneOp::Mask(Logic::And), true) | (LaneOp::Mask(Logic::Or), false) => {
                    facts.extend(args.iter().map(|&arg| (arg, holds)));
                }
                _ => {}
            }
            followed += 1;
        }
        while let Node { op: LaneOp::Select, args } = self.node(value)
            && let Some(&(_, holds)) = facts.iter().find(|fact| fact.0 == args[0])
        {
            value = args[if holds { 1 } else { 2 }];
        }
        value
    }

    /// `[mask, new]` such that `value` is `new` in the lanes of `mask`, and `old` in the others.
    pub fn change(&mut self, old: NodeId, value: NodeId) -> [NodeId; 2] {
        let (mut conditions, mut new) = (Vec::new(), value);
        while let Node { op: LaneOp::Select, args } = self.node(new).clone()
            && args[1..].contains(&old)
        {
            conditions.push(if args[2] == old { args[0] } else { self.not(args[0]) });
            new = if args[2] == old { args[1] } else { args[2] };
        }
        // This is the order in which nested branches join their conditions, so the nodes are mostly there already.
        let always = self.mask(true);
        [conditions.into_iter().rfold(always, |inner, outer| self.and(outer, inner)), new]
    }
}
