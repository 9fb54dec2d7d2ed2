//! The projects as an agent sees them.

use serde::Serialize;

use sys::{Result, parallel};

use super::worktree_tool::overview;
use crate::model::chat;
use crate::model::context::Context;
use crate::model::runtime::Runtime;

/// A project as an agent sees it: never with the main copy's path.
#[derive(Clone, Debug, Serialize)]
pub struct ProjectSummary {
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// A line for each unfinished worktree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub worktrees: Vec<String>,
}

pub fn list_projects(runtime: &Runtime) -> Result<Vec<ProjectSummary>> {
    let context = runtime.fresh_context()?;
    let with_worktrees = |project: ProjectSummary| {
        let worktrees = overview::unfinished(&context, &project.id, &|worktree| chat::may_see(&context, worktree));
        ProjectSummary { worktrees, ..project }
    };
    parallel::map(
        &summaries(&context).collect::<Vec<_>>(),
        2,
        || Ok(()),
        |(), project| Ok(with_worktrees(project.clone())),
    )
}

pub(crate) fn summaries(context: &Context) -> impl Iterator<Item = ProjectSummary> {
    context.projects.iter().map(|project| ProjectSummary {
        id: project.id.clone(),
        name: project.name.clone(),
        description: project.description.clone().filter(|_| context.config.list.include_description),
        worktrees: Vec::new(),
    })
}
