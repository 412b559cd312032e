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
    /// In Python its base class, and in Rust the attribute before its struct.
    pub base: &'static str,
    /// In Rust, the type of what each statement of its constructor assigns.
    pub field_types: Vec<String>,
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

#[derive(Clone, Copy)]
pub enum Language {
    Python,
    Rust,
}

impl Instance {
    pub fn class(&self) -> &str {
        &self.class
    }

    pub fn sizes(&self) -> impl Iterator<Item = Expr> {
        self.arguments.iter().map(|(_, hint, value)| super::size(hint, value))
    }

    /// In Python, with any argument that comes before the sizes.
    pub fn construction(&self, first: Option<Expr>) -> Expr {
        let arguments = self.arguments.iter();
        text(&self.class).call(
            first.into_iter().chain(
                arguments.map(|(name, hint, value)| keyword(name, super::size(hint, value))),
            ),
        )
    }
}

/// The classes of a file, each after those that it uses.
pub struct Classes {
    pub sources: Vec<String>,
    language: Language,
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
    pub fn new(globals: &Namespace, language: Language) -> Self {
        Self { language, sources: Vec::new(), names: globals.clone(), globals: globals.clone() }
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
        self.print(class, &[], &BTreeSet::new());
    }

    /// `stored` are the arguments that its methods need.
    fn print(&mut self, class: Class, arguments: &[Argument], stored: &BTreeSet<String>) {
        let mut outer = self.globals.clone();
        for argument in arguments {
            outer.claim(&argument.name);
        }
        self.sources.push(match self.language {
            Language::Python => class.python(arguments, stored, &outer),
            Language::Rust => super::rust::class(class, arguments, stored, &outer),
        });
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

        let instance = |(row, (index, _)): (usize, &(usize, Sizes))| {
            let arguments = arguments.iter();
            let own = arguments
                .map(|Argument { name, hint, values }| (name.clone(), *hint, values[row].into()));
            (*index, Instance { class: template.name.clone(), arguments: own.collect() })
        };
        let instances = members.iter().enumerate().map(instance).collect();
        self.print(template, &arguments, &stored);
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
        fn code(function: &Function) -> ([&str; 2], &[Expr], &[Statement], usize) {
            (
                [&function.name, &function.returns],
                &function.parameters,
                &function.body,
                function.locals.len(),
            )
        }
        (&self.name, &self.field_types) == (&other.name, &other.field_types)
            && self.functions.iter().map(code).eq(other.functions.iter().map(code))
    }

    fn keep_shared_hints(&mut self, other: &Self) {
        let locals = self.functions.iter_mut().flat_map(|function| &mut function.locals);
        for (local, other) in locals.zip(other.functions.iter().flat_map(|f| &f.locals)) {
            local.hints.retain(|hint| other.hints.contains(hint));
            local.keep |= other.keep;
        }
    }

    fn python(
        mut self,
        arguments: &[Argument],
        stored: &BTreeSet<String>,
        outer: &Namespace,
    ) -> String {
        let constructor = &mut self.functions[0];
        constructor
            .parameters
            .extend(arguments.iter().map(|it| text(&it.name).annotated(&it.annotation())));
        constructor.body.splice(
            0..0,
            stored.iter().map(|name| Statement::assign(text("self").dot(name), text(name))),
        );
        if constructor.body.is_empty()
            && constructor.parameters.len() == 1
            && self.functions.len() > 1
        {
            self.functions.remove(0);
        } else {
            self.functions[0].body.insert(0, Statement::run(text("super().__init__()")));
        }
        let functions = self.functions.into_iter().map(|function| function.source(1, outer));
        let parts: Vec<String> = functions.collect();
        format!("class {}({}):\n{}", self.name, self.base, parts.join("\n"))
    }
}
