//! Sums of products: the order of the factors, and which pairs are matrix products.

use overdub_ir::{Result, ScalarOp};

use super::{ArrayOp, Function, Graph, Index, NodeId};
use crate::{Reducer, Shape, volume};

/// An array whose axes have labels. Arrays combine along equal labels, which have equal lengths.
#[derive(Clone)]
pub struct Labelled {
    pub node: NodeId,
    /// Below 64.
    pub labels: Vec<usize>,
}

/// A bit for each label.
type Labels = u64;

/// Up to this many factors, every order is tried.
const SEARCHED_FACTORS: usize = 6;
/// A matrix product goes to the GEMM library if no side is shorter than this.
const SHORTEST_SIDE: f64 = 8.0;

fn set(labels: &[usize]) -> Labels {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

fn members(set: Labels) -> Vec<usize> {
    (0..Labels::BITS as usize).filter(|label| set >> label & 1 == 1).collect()
}

struct Lengths([usize; Labels::BITS as usize]);

impl Lengths {
    fn volume(&self, labels: Labels) -> f64 {
        volume(members(labels).into_iter().map(|label| self.0[label]))
    }

    fn shape(&self, labels: &[usize]) -> Shape {
        labels.iter().map(|&label| self.0[label]).collect()
    }

    /// The factors that are left when a pair is multiplied. Its product comes last.
    fn after(factors: &[Labels], [a, b]: [usize; 2], kept: Labels) -> Vec<Labels> {
        let mut rest: Vec<Labels> =
            (0..factors.len()).filter(|&place| place != a && place != b).map(|place| factors[place]).collect();
        rest.push((factors[a] | factors[b]) & rest.iter().fold(kept, |needed, labels| needed | labels));
        rest
    }

    /// The multiplications that the best order takes, and the pair that it starts with. Among many factors it is the pair
    /// that leaves the least behind.
    fn cheapest(&self, factors: &[Labels], kept: Labels) -> (f64, [usize; 2]) {
        let pairs = (0..factors.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
        let work = |[a, b]: [usize; 2]| self.volume(factors[a] | factors[b]);
        let total = |pair| (work(pair) + self.cheapest(&Lengths::after(factors, pair, kept), kept).0, pair);
        let least = |a: &(f64, _), b: &(f64, _)| a.0.total_cmp(&b.0);
        if factors.len() <= SEARCHED_FACTORS {
            return pairs.map(total).min_by(least).unwrap_or((0.0, [0, 0]));
        }
        let growth = |[a, b]: [usize; 2]| {
            let product = Lengths::after(factors, [a, b], kept)[factors.len() - 2];
            (self.volume(product) - self.volume(factors[a]) - self.volume(factors[b]), [a, b])
        };
        total(pairs.map(growth).min_by(least).expect("there are pairs").1)
    }

    /// The labels of the batch, the rows, the summed axis and the columns, if the product is worth a GEMM.
    fn as_matrices(&self, a: Labels, b: Labels, kept: Labels) -> Option<[Labels; 4]> {
        let groups = [a & b & kept, a & !b, a & b & !kept, b & !a];
        ((a ^ b) & !kept == 0 && groups[1..].iter().all(|&group| self.volume(group) >= SHORTEST_SIDE)).then_some(groups)
    }
}

impl Graph {
    fn lengths(&self, arrays: &[Labelled]) -> Lengths {
        let mut lengths = Lengths([1; Labels::BITS as usize]);
        for array in arrays {
            array.labels.iter().zip(&self[array.node].shape).for_each(|(&label, &len)| lengths.0[label] = len);
        }
        lengths
    }

    /// `array` with the axes `labels`, which include its own.
    pub(crate) fn arranged(&mut self, array: &Labelled, labels: &[usize], shape: &[usize]) -> Result<NodeId> {
        self.check_size(shape)?;
        let axis = |own| labels.iter().position(|label| label == own).expect("the labels include the array's");
        Ok(self.read(array.node, array.labels.iter().map(axis).map(Index::axis).collect(), shape))
    }

    /// `function` of each element. The result has every label, in ascending order.
    pub(crate) fn map_labelled(&mut self, function: Function, args: &[Labelled]) -> Result<Labelled> {
        let labels = members(args.iter().fold(0, |all, arg| all | set(&arg.labels)));
        let shape = self.lengths(args).shape(&labels);
        let args = args.iter().map(|arg| self.arranged(arg, &labels, &shape)).collect::<Result<Vec<_>>>()?;
        Ok(Labelled { node: self.map(function, &args)?, labels })
    }

    pub(crate) fn reduce_labelled(
        &mut self,
        reducer: Reducer,
        array: &Labelled,
        reduced: &[usize],
    ) -> Result<Labelled> {
        let (axes, kept): (Vec<usize>, Vec<usize>) =
            (0..array.labels.len()).partition(|&axis| reduced.contains(&array.labels[axis]));
        let node = if axes.is_empty() { array.node } else { self.reduce(reducer, array.node, &axes)? };
        Ok(Labelled { node, labels: kept.into_iter().map(|axis| array.labels[axis]).collect() })
    }

    /// The sum over `summed` of the product of `factors`, with its labels in ascending order.
    pub(crate) fn contract(&mut self, factors: Vec<Labelled>, summed: &[usize]) -> Result<Labelled> {
        match self.contract_in_pairs(factors.clone(), summed)? {
            Some(result) => Ok(result),
            None => self.sum_of_product(&factors, summed),
        }
    }

    fn sum_of_product(&mut self, factors: &[Labelled], summed: &[usize]) -> Result<Labelled> {
        let multiply =
            |product, factor: &Labelled| self.map_labelled(Function::Scalar(ScalarOp::Mul), &[product, factor.clone()]);
        let product = factors[1..].iter().try_fold(factors[0].clone(), multiply)?;
        self.reduce_labelled(Reducer::Sum, &product, summed)
    }

    /// [`contract`](Self::contract), if taking two factors at a time saves much work or finds a matrix product.
    pub(crate) fn contract_in_pairs(
        &mut self,
        mut factors: Vec<Labelled>,
        summed: &[usize],
    ) -> Result<Option<Labelled>> {
        /// More factors than this would take long to order.
        const MOST_FACTORS: usize = 64;
        let lengths = self.lengths(&factors);
        let mut sets: Vec<Labels> = factors.iter().map(|factor| set(&factor.labels)).collect();
        let all = sets.iter().fold(0, |all, labels| all | labels);
        let (kept, is_float) = (all & !set(summed), self[factors[0].node].ty.is_float());
        if factors.len() > MOST_FACTORS || lengths.volume(all) == 0.0 {
            return Ok(None);
        }
        let (mut steps, mut work) = (Vec::new(), 0.0);
        while sets.len() > 1 {
            let [a, b] = lengths.cheapest(&sets, kept).1;
            let rest = Lengths::after(&sets, [a, b], kept);
            let product = rest[rest.len() - 1];
            steps.push(([a, b], product, lengths.as_matrices(sets[a], sets[b], product).filter(|_| is_float)));
            work += lengths.volume(sets[a] | sets[b]);
            sets = rest;
        }
        if steps.is_empty() || (work >= lengths.volume(all) && steps.iter().all(|step| step.2.is_none())) {
            return Ok(None);
        }
        for ([a, b], product, matrices) in steps {
            let (b, a) = (factors.remove(b), factors.remove(a));
            factors.push(match matrices {
                Some(groups) => self.matrix_product([&a, &b], groups.map(members), &lengths)?,
                None => self.sum_of_product(&[a, b], &members(!product))?,
            });
        }
        let labels = members(kept);
        Ok(Some(Labelled { node: self.arranged(&factors[0], &labels, &lengths.shape(&labels))?, labels }))
    }

    fn matrix_product(
        &mut self,
        [a, b]: [&Labelled; 2],
        groups: [Vec<usize>; 4],
        lengths: &Lengths,
    ) -> Result<Labelled> {
        let [batch, rows, summed, columns] = groups.each_ref().map(Vec::as_slice);
        let flat = |down: &[usize], across: &[usize]| {
            let sides = [down, across].map(|group| lengths.shape(group).iter().product());
            [&lengths.shape(batch)[..], &sides].concat()
        };
        let labels = [batch, rows, columns].concat();
        self.check_size(&lengths.shape(&labels))?;
        let mut matrices = |factor, down, across| {
            let labels = [batch, down, across].concat();
            let arranged = self.arranged(factor, &labels, &lengths.shape(&labels))?;
            self.reshape(arranged, &flat(down, across))
        };
        let (a, b) = (matrices(a, rows, summed)?, matrices(b, summed, columns)?);
        let product = self.add(ArrayOp::MatMul(a, b), self[a].ty, &flat(rows, columns));
        Ok(Labelled { node: self.reshape(product, &lengths.shape(&labels))?, labels })
    }
}
