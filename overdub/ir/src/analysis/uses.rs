//! Use-def chains, and where each instruction is.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Function, Inst, Op, Point, Region, Value};

/// One use of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It is an operand of this instruction.
    Operand(Inst),
    /// This region yields it.
    Yield(Region),
}

/// The uses of each value of a verified function, and the place of each instruction. [`Function::producer`] goes the
/// other way.
pub struct Uses {
    uses: Vec<SmallVec<[Use; 2]>>,
    owners: Vec<Option<Inst>>,
    places: Vec<Place>,
}

impl std::fmt::Debug for Uses {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Uses").finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Place {
    region: Region,
    enclosing_loop: Option<Inst>,
    span: Range<usize>,
}

impl Uses {
    /// Analyses `function`.
    pub fn new(function: &Function) -> Uses {
        let mut uses = Uses {
            uses: vec![SmallVec::new(); function.value_count()],
            owners: vec![None; function.region_count()],
            places: vec![Place { region: function.body(), enclosing_loop: None, span: 0..0 }; function.inst_count()],
        };
        uses.fill(function, function.body(), None, &mut 0);
        uses
    }

    fn fill(&mut self, function: &Function, region: Region, enclosing_loop: Option<Inst>, next: &mut usize) {
        for &inst in function.insts(region) {
            let (op, start) = (function.op(inst), *next);
            *next += 1;
            op.operands().iter().for_each(|operand| self.uses[operand.index()].push(Use::Operand(inst)));
            for inner in op.regions() {
                self.owners[inner.index()] = Some(inst);
                self.fill(function, inner, if matches!(op, Op::If(..)) { enclosing_loop } else { Some(inst) }, next);
            }
            self.places[inst.index()] = Place { region, enclosing_loop, span: start..*next };
        }
        function.yields(region).iter().for_each(|value| self.uses[value.index()].push(Use::Yield(region)));
    }

    /// The uses of `value`, in order.
    pub fn of(&self, value: Value) -> &[Use] {
        &self.uses[value.index()]
    }

    /// The instruction behind each use of `value`: for a yield, the region's owner. `None` is the function's return.
    pub fn users(&self, value: Value) -> impl Iterator<Item = Option<Inst>> + '_ {
        self.of(value).iter().map(|&found| match found {
            Use::Operand(inst) => Some(inst),
            Use::Yield(region) => self.owner(region),
        })
    }

    /// The branch or loop that runs `region`, unless it is the function's body.
    pub fn owner(&self, region: Region) -> Option<Inst> {
        self.owners[region.index()]
    }

    /// The region that `inst` is directly in.
    pub fn region(&self, inst: Inst) -> Region {
        self.places[inst.index()].region
    }

    /// The region that `point` is directly in.
    pub fn region_at(&self, point: Point) -> Region {
        match point {
            Point::Start(region) => region,
            Point::After(inst) => self.region(inst),
        }
    }

    /// The innermost loop that `inst` is in.
    pub fn enclosing_loop(&self, inst: Inst) -> Option<Inst> {
        self.places[inst.index()].enclosing_loop
    }

    /// The positions of `inst` and of all in its regions, in the order of [`Function::walk`].
    pub fn span(&self, inst: Inst) -> Range<usize> {
        self.places[inst.index()].span.clone()
    }

    /// Whether `inner` is `outer` or is in its regions.
    pub fn contains(&self, outer: Inst, inner: Inst) -> bool {
        self.span(outer).contains(&self.span(inner).start)
    }

    /// Whether `value` is a result of `outer`, or is defined in its regions.
    pub fn defines(&self, function: &Function, outer: Inst, value: Value) -> bool {
        let definer = function.producer(value).or_else(|| self.owner(function.home(value)));
        definer.is_some_and(|definer| self.contains(outer, definer))
    }
}
