//! Makes one class of blocks whose code differs only in its sizes.

use std::collections::BTreeSet;

use super::arguments::{self, Argument, Filling};
use super::{Expr, Form, Function, Sizes, Statement, keyword, text};
use crate::names::Namespace;

/// The code of one block: its constructor, then its methods.
#[derive(Clone)]
pub struct Class {
    /// An identifier, which is numbered if blocks of this name differ in more than sizes.
    pub name: String,
    pub base: &'static str,
    pub functions: Vec<Function>,
    /// The attributes that it has, inherited ones too.
    pub attributes: Namespace,
}

/// How to make one block.
#[derive(Clone)]
pub struct Instance {
    class: String,
    /// Each argument's name, the hint that it came from, and its value.
    arguments: Vec<(String, &'static str, String)>,
}

impl Instance {
    pub fn construction(&self) -> Expr {
        let arguments = self.arguments.iter();
        text(&self.class)
            .call(arguments.map(|(name, hint, value)| keyword(name, super::size(hint, value))))
    }
}

/// The classes of a file, each after those that it uses.
pub struct Classes {
    pub sources: Vec<String>,
    names: Namespace,
    /// What no variable may be called.
    globals: Namespace,
}

/// Blocks with the same code, as their indices and sizes.
struct Family {
    template: Class,
    members: Vec<(usize, Sizes)>,
}

impl Classes {
    pub fn new(globals: &Namespace) -> Self {
        Self { sources: Vec::new(), names: globals.clone(), globals: globals.clone() }
    }

    /// Defines as few classes as serve these blocks, and gives how to make each block.
    pub fn define(&mut self, blocks: Vec<Class>) -> Vec<Instance> {
        let mut families: Vec<Family> = Vec::new();
        for (index, mut class) in blocks.into_iter().enumerate() {
            let member = (index, class.take_sizes());
            match families.iter_mut().find(|family| family.template.is_like(&class)) {
                Some(family) => {
                    family.template.keep_shared_hints(&class);
                    family.members.push(member);
                }
                None => families.push(Family { template: class, members: vec![member] }),
            }
        }
        let mut instances: Vec<_> = families.into_iter().flat_map(|f| self.merge(f)).collect();
        instances.sort_by_key(|(index, _)| *index);
        instances.into_iter().map(|(_, instance)| instance).collect()
    }

    /// Defines the class of the whole model, under its own name.
    pub fn define_root(&mut self, class: Class) {
        self.sources.push(class.source(&self.globals));
    }

    fn merge(&mut self, Family { mut template, members }: Family) -> Vec<(usize, Instance)> {
        template.name = self.names.fresh(&template.name);
        let sizes: Vec<&Sizes> = members.iter().map(|(_, sizes)| sizes).collect();
        let (arguments, fillings) = arguments::choose(&sizes, &mut template.attributes);
        let mut fillings = fillings.into_iter();
        let mut stored = BTreeSet::new();
        for (index, function) in template.functions.iter_mut().enumerate() {
            let mut fill = |expr: &mut Expr| {
                let Form::Size { .. } = expr.form else { return };
                *expr = match fillings.next().expect("each size has a filling") {
                    Filling::Literal(literal) => text(literal),
                    Filling::Multiple(argument, factor) => {
                        let name = &arguments[argument].name;
                        stored.extend((index > 0).then(|| name.clone()));
                        let base = if index == 0 { text(name) } else { text("self").dot(name) };
                        if factor == 1 { base } else { text(factor).infix("*", base) }
                    }
                };
            };
            function.body.iter_mut().for_each(|statement| statement.walk(&mut fill));
        }

        let mut outer = self.globals.clone();
        let constructor = &mut template.functions[0];
        for argument in &arguments {
            constructor.parameters.push(text(&argument.name).annotated(&argument.annotation()));
            outer.claim(&argument.name);
        }
        let store = |name: &String| Statement::assign(text("self").dot(name), text(name));
        constructor.body.splice(0..0, stored.iter().map(store));
        let instance = |(row, (index, _)): (usize, &(usize, Sizes))| {
            let arguments = arguments.iter();
            let own = arguments
                .map(|Argument { name, hint, values }| (name.clone(), *hint, values[row].into()));
            (*index, Instance { class: template.name.clone(), arguments: own.collect() })
        };
        let instances = members.iter().enumerate().map(instance).collect();
        self.sources.push(template.source(&outer));
        instances
    }
}

impl Class {
    /// Leaves a blank for each size.
    fn take_sizes(&mut self) -> Sizes {
        let mut sizes = Vec::new();
        for statement in self.functions.iter_mut().flat_map(|function| &mut function.body) {
            statement.walk(&mut |expr| {
                if matches!(expr.form, Form::Size { .. }) {
                    sizes.extend(expr.take_sizes());
                }
            });
        }
        sizes
    }

    fn is_like(&self, other: &Self) -> bool {
        fn code(function: &Function) -> (&str, &[Expr], &[Statement], usize) {
            (&function.name, &function.parameters, &function.body, function.locals.len())
        }
        self.name == other.name
            && self.functions.iter().map(code).eq(other.functions.iter().map(code))
    }

    fn keep_shared_hints(&mut self, other: &Self) {
        let locals = self.functions.iter_mut().flat_map(|function| &mut function.locals);
        for (local, other) in locals.zip(other.functions.iter().flat_map(|f| &f.locals)) {
            local.hints.retain(|hint| other.hints.contains(hint));
            local.keep |= other.keep;
        }
    }

    fn source(mut self, outer: &Namespace) -> String {
        if self.functions[0].body.is_empty() && self.functions.len() > 1 {
            self.functions.remove(0);
        } else {
            self.functions[0].body.insert(0, Statement::run(text("super().__init__()")));
        }
        let functions = self.functions.into_iter().map(|function| function.source(1, outer));
        let parts: Vec<String> = functions.collect();
        format!("class {}({}):\n{}", self.name, self.base, parts.join("\n"))
    }
}
