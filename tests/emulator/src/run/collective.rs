//! Instructions that the lanes in a mask run together.

use super::warp::{Path, Wait, Warp, select};
use super::{Fault, Launch, Outcome};
use crate::code::{Collective, Exchange, Lanes, Shuffle, each};

/// The lane that `lane` reads, if that is in range.
fn shuffle_source(shuffle: Shuffle, lane: usize, operand: u64, control: u64) -> Option<usize> {
    let (operand, clamp, segment) = (operand as usize % 32, control as usize % 32, (control >> 8) as usize % 32);
    let bound = lane & segment | clamp & !segment;
    let source = match shuffle {
        Shuffle::Up => return lane.checked_sub(operand).filter(|&source| source >= bound),
        Shuffle::Down => lane + operand,
        Shuffle::Butterfly => lane ^ operand,
        Shuffle::Index => lane & segment | operand & !segment,
    };
    (source <= bound).then_some(source)
}

impl Launch<'_> {
    pub(super) fn collective(&mut self, warp: &mut Warp, mut path: Path, collective: &Collective) -> Outcome {
        path.lanes |= warp.take_waiting(path);
        let masks = *warp.read(&self.module.constants, path, collective.members)?;
        let mut left = path.lanes;
        while let Some(first) = each(left).next() {
            let (mask, lanes) = (masks[first] as Lanes, select(left, |lane| masks[lane] == masks[first]));
            if lanes & !mask != 0 {
                return Err(Fault::undefined(lanes & !mask, format!("the lane is not in its own mask {mask:#x}")));
            }
            if matches!(collective.exchange, Exchange::Shuffle(_)) && mask & !warp.live != 0 {
                let message = format!("a shuffle names the exited or absent lanes {:#x}", mask & !warp.live);
                return Err(Fault::undefined(lanes, message));
            }
            if lanes == mask & warp.live {
                self.exchange(warp, Path { lanes, ..path }, collective)?;
                warp.add(path.going(lanes, path.at + 1));
            } else {
                warp.add(Path { lanes, wait: Wait::Warp, ..path });
            }
            left &= !lanes;
        }
        Ok(())
    }

    fn exchange(&mut self, warp: &mut Warp, path: Path, collective: &Collective) -> Outcome {
        let [a, b, c] = collective.from.map(|source| warp.read(&self.module.constants, path, source));
        let (a, b, c, lanes) = (a?, b?, c?, path.lanes);
        let [values, in_range, ..] = &mut self.values;
        let votes = || select(lanes, |lane| a[lane] != 0);
        match collective.exchange {
            Exchange::Barrier => self.order.warp_barrier(warp.index, lanes),
            Exchange::Ballot => values.fill(votes().into()),
            Exchange::All => values.fill((votes() == lanes).into()),
            Exchange::Any => values.fill((votes() != 0).into()),
            Exchange::Uniform => values.fill((votes() == 0 || votes() == lanes).into()),
            Exchange::MatchAny => {
                each(lanes).for_each(|own| values[own] = select(lanes, |lane| a[lane] == a[own]).into())
            }
            Exchange::Shuffle(shuffle) => {
                self.counters.shuffles += u64::from(lanes.count_ones());
                for lane in each(lanes) {
                    let source = shuffle_source(shuffle, lane, b[lane], c[lane]);
                    if let Some(source) = source.filter(|source| lanes >> source & 1 == 0) {
                        return Err(Fault::undefined(
                            1 << lane,
                            format!("a shuffle reads lane {source}, which is not in its mask"),
                        ));
                    }
                    (values[lane], in_range[lane]) = (a[source.unwrap_or(lane)], source.is_some().into());
                }
            }
        }
        collective.to.iter().zip(&self.values).for_each(|(&to, values)| warp.write(path.frame, to, values, lanes));
        Ok(())
    }
}
