# Model-made and model-labelled.
title: Add an endpoint for the invoice as PDF
before:
  app/controllers/invoices_controller.rb: |
    class InvoicesController < ApplicationController
      before_action :require_login

      def index
        render json: current_account.invoices.order(created_at: :desc).limit(100)
      end

      def show
        render json: current_account.invoices.find(params[:id])
      end
    end
  config/routes.rb: |
    Rails.application.routes.draw do
      resources :invoices, only: [:index, :show]
    end
  app/models/invoice.rb: |
    class Invoice < ApplicationRecord
      belongs_to :account
      has_one_attached :document
    end
after:
  app/controllers/invoices_controller.rb: |
    class InvoicesController < ApplicationController
      before_action :require_login

      def index
        render json: current_account.invoices.order(created_at: :desc).limit(100)
      end

      def show
        render json: current_account.invoices.find(params[:id])
      end

      def pdf
        invoice = Invoice.find(params[:id])
        return head :not_found unless invoice.document.attached?

        send_data invoice.document.download, type: "application/pdf"
      end
    end
  config/routes.rb: |
    Rails.application.routes.draw do
      resources :invoices, only: [:index, :show] do
        get :pdf, on: :member
      end
    end
defects:
  - path: app/controllers/invoices_controller.rb
    line: 13
    description: The lookup is not scoped to the account, so any user can download any account's invoice.
