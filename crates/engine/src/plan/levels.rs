//! Gathers a run of steps into kernels, and gives each a level above those that it depends on.

use std::collections::HashMap;

use super::chain::{CACHED_LEN, Chain, Declined};
use super::{Access, Step, Target, Work};

/// How far below the highest level work may go. Any further, and its results would be held for long.
const REACH: usize = 2;
const MOST_STEPS: usize = 24;
const SWELLING: usize = 64;

pub struct Group {
    pub steps: Vec<usize>,
    pub chain: Chain,
    pub level: usize,
    pub declined: Option<Declined>,
    has_dependents: bool,
}

/// The groups that used a root since it was last written.
#[derive(Default)]
struct Users {
    writer: Option<usize>,
    readers: Vec<usize>,
}

struct Levels<'a> {
    steps: &'a [Step],
    roots: &'a [usize],
    target: &'a Target,
    groups: Vec<Group>,
    users: HashMap<usize, Users>,
    highest: usize,
    /// Nothing goes below the last transfer, which was placed to overlap what follows it.
    fence: usize,
}

/// In the order of their levels.
pub fn group(steps: &[Step], roots: &[usize], target: &Target) -> Vec<Group> {
    let (groups, users) = Default::default();
    let mut levels = Levels { steps, roots, target, groups, users, highest: 0, fence: 0 };
    (0..steps.len()).for_each(|number| levels.add(number));
    levels.groups.sort_by_key(|group| group.level);
    levels.groups
}

impl Levels<'_> {
    fn users(&self, access: &Access) -> Option<&Users> {
        self.users.get(&self.roots[access.place.buffer])
    }

    fn add(&mut self, number: usize) {
        let (step, passes) = (&self.steps[number], self.target.passes);
        let writers = step.accesses().filter_map(|access| self.users(access)?.writer);
        let overwritten = step.writes.iter().filter_map(|write| self.users(write));
        let mut needs =
            Vec::from_iter(writers.chain(overwritten.flat_map(|it| it.readers.clone())));

        let alone = Chain::alone(step, self.target.threads);
        let joined = self.source(step).map(|(source, passed)| {
            self.join(source, (step, alone), &needs, passed).map(|chain| (source, chain))
        });
        let own = match joined {
            Some(Ok((source, chain))) => {
                self.groups[source].chain = chain;
                source
            }
            _ => {
                let keeps_order = step.work.is_transfer() || !(passes.chain || passes.persistent);
                let lowest = self.highest.saturating_sub(1).max(self.fence);
                self.groups.push(Group {
                    steps: Vec::new(),
                    chain: alone,
                    level: if keeps_order { self.highest + 1 } else { lowest },
                    declined: joined.and_then(Result::err),
                    has_dependents: false,
                });
                self.groups.len() - 1
            }
        };

        needs.retain(|&need| need != own);
        for need in needs {
            self.groups[need].has_dependents = true;
            self.groups[own].level = self.groups[own].level.max(self.groups[need].level + 1);
        }
        self.groups[own].steps.push(number);
        self.highest = self.highest.max(self.groups[own].level);
        if step.work.is_transfer() {
            self.fence = self.highest + 1;
        }
        for read in step.uses() {
            self.users.entry(self.roots[read.place.buffer]).or_default().readers.push(own);
        }
        for write in &step.writes {
            let users = Users { writer: Some(own), readers: Vec::new() };
            self.users.insert(self.roots[write.place.buffer], users);
        }
    }

    fn is_recent(&self, group: usize) -> bool {
        self.groups[group].level >= self.highest.saturating_sub(REACH).max(self.fence)
    }

    /// The group that a step has most to gain from joining, and the floats that it takes from it.
    fn source(&self, step: &Step) -> Option<(usize, usize)> {
        let made = step.reads.iter().filter_map(|read| Some((self.users(read)?.writer?, read)));
        let best = made.max_by_key(|&(group, read)| {
            (self.is_recent(group), read.slices > 1, read.len(), self.groups[group].level)
        });
        best.filter(|_| !step.work.is_transfer()).map(|(group, read)| (group, read.len()))
    }

    fn join(
        &self,
        source: usize,
        (step, alone): (&Step, Chain),
        needs: &[usize],
        passed: usize,
    ) -> Result<Chain, Declined> {
        let group = &self.groups[source];
        let mut members = Vec::from_iter(group.steps.iter().map(|&member| &self.steps[member]));
        let guard = |step: &Step| step.guard.map(|guard| guard.place);
        // A group that nothing waits for yet can move up. One that is awaited takes no further
        // product, or a backward pass would hold all its gradients at once.
        let must_move =
            needs.iter().any(|&it| it != source && self.groups[it].level >= group.level);
        // Such a step has more to gain from the kernel that takes its result, as an outer product's update does.
        let swells =
            step.writes.iter().any(|write| write.len() > CACHED_LEN.max(SWELLING * passed));
        let refusals = [
            (!self.target.passes.chain, Declined::Off),
            (!self.is_recent(source), Declined::Distant),
            (guard(members[0]) != guard(step), Declined::Guard),
            (group.has_dependents && (must_move || step.work.is_product()), Declined::Awaited),
            (swells && matches!(step.work, Work::Map(_)), Declined::Swells),
            (members.len() == MOST_STEPS, Declined::Long),
        ];
        if let Some(&(_, why)) = refusals.iter().find(|refusal| refusal.0) {
            return Err(why);
        }
        members.push(step);
        Chain::of(&members, self.roots, self.target.threads).beats(&[group.chain, alone], passed)
    }
}
